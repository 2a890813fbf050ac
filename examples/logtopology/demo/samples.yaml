# The demo's sample logs, in three formats, to one SQLite file.
sources:
  - name: shop
    files: {paths: ["${SAMPLES}/shop.log"]}
    system: shop
    format: regex
    pattern: '^(?P<time>\S+ \S+) (?P<level>\w+) +\[(?P<thread>.*?)\] (?P<class>\w+) - (?:user=(?P<key>\d+) )?(?P<message>.*)$'
    time: {layout: "yyyy-MM-dd HH:mm:ss,SSS", zone: Asia/Shanghai}

  - name: gateway
    files: {paths: ["${SAMPLES}/gateway.log"]}
    system: gateway
    format: regex
    pattern: '^(?P<client>\S+) - (?:-|(?P<key>\S+)) \[(?P<time>.*?)\] "(?P<message>.*)" (?P<status>\d+) (?P<bytes>\d+)$'
    time: {layout: "dd/MMM/yyyy:HH:mm:ss Z"}

  - name: services                # each record names its own system
    files: {paths: ["${SAMPLES}/services.jsonl"]}
    format: json
    fields: {system: type, key: key, time: logTime, message: loginfo}

sinks:
  - name: local
    sqlite: {path: "${WORK}/logs.db"}
