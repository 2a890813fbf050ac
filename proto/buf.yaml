version: v2
lint:
  use: [BASIC]
  # topo/private has a Go package of its own, but shares the protobuf package: a service's full name is on the wire,
  # and workers that were built with an earlier release call it by that name.
  except: [PACKAGE_DIRECTORY_MATCH, PACKAGE_SAME_DIRECTORY, PACKAGE_SAME_GO_PACKAGE]
breaking:
  use: [FILE]
