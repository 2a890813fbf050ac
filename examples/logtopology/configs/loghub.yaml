# Eight real systems' logs, each read by configuration alone. The samples are Loghub's (https://github.com/logpai/loghub):
#
#   LOGHUB_DIR=~/loghub logtopology run --config loghub.yaml --once
#
# The samples come from other hosts, and do not say from which zones. UTC gives the same times everywhere.
sources:
  - name: Android
    files: {paths: "${LOGHUB_DIR}/Android_2k.log"}
    system: android
    format: log4j # logcat's lines have the same make
    pattern: '%d{MM-dd HH:mm:ss.SSS} %5pid %5tid %p %c: %m%n'
    time: {year: 2017, zone: UTC} # the lines have neither
    clean: &credentials
      - mask:
          fields: [password, passwd, pwd, passphrase, secret, token, api_key, access_key, private_key, authorization, cookie]

  - name: Apache
    files: {paths: "${LOGHUB_DIR}/Apache_2k.log"}
    system: apache
    format: regex
    pattern: '^\[(?P<time>[^]]+)\] \[(?P<level>\w+)\] (?P<message>.*)$'
    time: {zone: UTC}
    clean: *credentials

  - name: Hadoop
    files: {paths: "${LOGHUB_DIR}/Hadoop_2k.log"}
    system: hadoop
    format: log4j
    pattern: '%d{ISO8601} %p [%t] %c: %m%n'
    time: {zone: UTC}
    clean: *credentials

  - name: HDFS
    files: {paths: "${LOGHUB_DIR}/HDFS_2k.log"}
    system: hdfs
    format: log4j
    pattern: '%d{yyMMdd HHmmss} %tid %p %c: %m%n'
    time: {zone: UTC}
    extract: {key: 'blk_-?\d+'}
    clean: *credentials

  - name: HPC
    files: {paths: "${LOGHUB_DIR}/HPC_2k.log"}
    system: hpc
    format: delimited
    separator: " "
    columns: [id, node, component, state, time, flag, message...]
    fields: {key: node}
    time: epoch_s
    clean: *credentials

  - name: OpenStack
    files: {paths: "${LOGHUB_DIR}/OpenStack_2k.log"}
    system: openstack
    format: log4j
    pattern: '%X{file} %d %pid %p %c [%X{request}] %m%n'
    time: {zone: UTC}
    clean: *credentials

  - name: Spark
    files: {paths: "${LOGHUB_DIR}/Spark_2k.log"}
    system: spark
    format: log4j
    pattern: '%d{yy/MM/dd HH:mm:ss} %p %c{2}: %m%n'
    time: {zone: UTC}
    clean: *credentials

  - name: Zookeeper
    files: {paths: "${LOGHUB_DIR}/Zookeeper_2k.log"}
    system: zookeeper
    format: log4j
    pattern: '%d{ISO8601} - %-5p [%t:%C{1}@%L] - %m%n'
    time: {zone: UTC}
    clean: *credentials

sinks:
  - {name: local, sqlite: {path: loghub.db}}
