<!-- The server's settings and its users. clickhouse.sh sets the variables. -->
<clickhouse>
  <listen_host>127.0.0.1</listen_host>
  <http_port from_env="CLICKHOUSE_PORT"/>
  <path>data/</path>
  <timezone>UTC</timezone>
  <mlock_executable>false</mlock_executable>
  <users_config>config.xml</users_config>
  <access_control_improvements>
    <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
  </access_control_improvements>

  <!-- For Distributed tables. A shard with the server's own `tcp_port` is reached without the network. -->
  <tcp_port from_env="CLICKHOUSE_NATIVE_PORT"/>
  <remote_servers>
    <one_shard>
      <shard><replica><host>127.0.0.1</host><port from_env="CLICKHOUSE_NATIVE_PORT"/></replica></shard>
    </one_shard>
    <two_shards>
      <shard><replica><host>127.0.0.1</host><port from_env="CLICKHOUSE_NATIVE_PORT"/></replica></shard>
      <shard><replica><host>127.0.0.1</host><port from_env="CLICKHOUSE_NATIVE_PORT"/></replica></shard>
    </two_shards>
  </remote_servers>

  <profiles>
    <default/>
    <no_settings><readonly>1</readonly></no_settings>
    <no_writes><readonly>2</readonly></no_writes>
  </profiles>
  <users>
    <!-- chdb does not start if this user has a password. -->
    <default><password/></default>
    <weir><password from_env="CLICKHOUSE_PASSWORD"/></weir>
    <writer>
      <password from_env="CLICKHOUSE_PASSWORD"/>
      <grants><query>GRANT INSERT ON writable.*</query></grants>
    </writer>
    <reviser>
      <password from_env="CLICKHOUSE_PASSWORD"/>
      <grants><query>GRANT INSERT, ALTER DELETE ON revisable.*</query></grants>
    </reviser>
    <readonly_1>
      <password from_env="CLICKHOUSE_PASSWORD"/>
      <profile>no_settings</profile>
    </readonly_1>
    <readonly_2>
      <password from_env="CLICKHOUSE_PASSWORD"/>
      <profile>no_writes</profile>
    </readonly_2>
  </users>
</clickhouse>
