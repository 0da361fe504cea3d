name: porch-light
on: [motion]
cooldown: 5s
grants:
  - write: mqtt://home/doors/*/light/set
    expire: 2m
    supersede: light
steps:
  - run: |
      state=$(cat sources/motion)
      echo "$HUTCH_TOPIC says $state"
      [ "$state" = ON ] || exit 0
      curl -fsS -H 'Prefer: respond-async' -d ON "http://mqtt.hutch/home/${HUTCH_TOPIC%/motion}/light/set"
