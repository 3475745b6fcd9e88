apiVersion: 1

datasources:
  - name: ClickHouse
    uid: weir-clickhouse
    type: grafana-clickhouse-datasource
    isDefault: true
    jsonData:
      host: clickhouse
      port: 8123
      protocol: http
      username: grafana
      defaultDatabase: weir
    secureJsonData:
      password: $CLICKHOUSE_GRAFANA_PASSWORD

  - name: Prometheus
    uid: weir-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 5s
