# Any text logs, to one SQLite file. Each file's name is its system.
sources:
  - name: files
    files: {paths: ["${LOGS}"]}
    system: "{file}"
    format: text

sinks:
  - name: local
    sqlite: {path: "${WORK}/logs.db"}
