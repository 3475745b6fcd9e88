<!-- Grafana passes on whatever SQL a viewer sends, so its user can only read Weir's database. -->
<clickhouse>
  <profiles>
    <grafana>
      <!-- Not 1, which would stop the plugin from setting a query's time limit. -->
      <readonly>2</readonly>
    </grafana>
  </profiles>
  <users>
    <grafana>
      <password from_env="CLICKHOUSE_GRAFANA_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>grafana</profile>
      <grants>
        <query>GRANT SELECT ON weir.*</query>
      </grants>
    </grafana>
  </users>
</clickhouse>
