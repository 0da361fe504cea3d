name: incident
image: incident
timeout: 10m
inputs: [incident.sh]
use: [prometheus http://prometheus.lan:9090]
grants:
  - read: https://s3.lan/logs/**
    api: aws
    secret: AWS_KEY
  - write: postgres://hutch_agent@db.lan:5432/shop
    secret: DB_PASSWORD
steps:
  - name: investigate
    run: sh incident.sh
