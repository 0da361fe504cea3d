#!/bin/sh
# Finds the order that checkout keeps failing on, and sets it back so that it is tried again. No credential is in here, or in the VM.
set -eu
shop=postgres://hutch_agent@db.lan/shop

stuck=$(curl -fsS http://prometheus.lan:9090/api/v1/query --data-urlencode 'query=sum(shop_stuck_orders)' | jq -r '.data.result[0].value[1] // 0')
echo "Prometheus: $stuck stuck"
[ "$stuck" != 0 ] || exit 0

order=$(curl -fsS https://s3.lan/logs/checkout.log | sed -n 's/.*ERROR order=\([0-9][0-9]*\).*/\1/p' | tail -n 1)
echo "S3: the last error is about order ${order:?the log names no order}"

state=$(psql "$shop" -XAt -c "SELECT state FROM orders WHERE id = $order")
echo "PostgreSQL: order $order is $state"
[ "$state" = charging ] || exit 1

psql "$shop" -X -c "UPDATE orders SET state = 'retry' WHERE id = $order AND state = 'charging'"
