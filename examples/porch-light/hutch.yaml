brokers:
  home: {url: "mqtt://localhost:1883"}
sources:
  motion: {mqtt: "mqtt://home/doors/*/motion", max_age: 1m}
policy:
  - source: motion
  - write: mqtt://home/doors/*/light/set
