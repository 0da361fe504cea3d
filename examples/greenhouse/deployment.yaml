# All that a board in a greenhouse needs: hutch fleet deploy deployment.yaml
name: greenhouse
select: {job: greenhouse}
config:
  sources:
    # The camera's own software saves the pictures. An old one means that it has died.
    camera: {newest: /srv/camera/*.jpg, max_age: 20m}
  brokers:
    # The valve's broker on the board's own LAN, which is not the fleet's.
    farm: {url: "mqtt://192.168.4.1", user: hutch, secret: FARM_MQTT, plain_mqtt: true}
  policy:
    - source: camera
    - infer: ocr
    - write: mqtt://farm/valves/bed/set
      # Up to ten minutes of water, four times a day, needs nobody. Anything else asks a person.
      auto:
        schema:
          type: object
          required: [open_for]
          additionalProperties: false
          properties: {open_for: {type: integer, minimum: 1, maximum: 600}}
        limit: 4/d
  power: {battery_floor: 30%, max_temp: 75C}
  fleet: {push_daily: 50MiB}
secrets:
  FARM_MQTT: {env: FARM_MQTT, hosts: [192.168.4.1]}
models:
  lines:
    file: ../../.cache/onnx/models/det.onnx
  ocr:
    file: ../../.cache/onnx/models/rec.onnx
    labels: ../../.cache/onnx/models/keys.txt
    detector: lines
tasks: [task.yaml]
# Each change runs on the canaries for two turns before the rest get it.
rollout: {first: {ring: canary}, soak: 30m}
