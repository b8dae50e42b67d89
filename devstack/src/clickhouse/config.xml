<clickhouse>
    <listen_host>127.0.0.1</listen_host>
    <http_port from_env="HTTP_PORT"/>
    <path>data/</path>
    <timezone>UTC</timezone>
    <users_config>users.xml</users_config>
    <logger>
        <level>fatal</level>
    </logger>
    <!-- Each grant that a production server may ask for is asked for. -->
    <access_control_improvements>
        <on_cluster_queries_require_cluster_grant>true</on_cluster_queries_require_cluster_grant>
        <select_from_information_schema_requires_grant>true</select_from_information_schema_requires_grant>
        <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
        <settings_constraints_replace_previous>true</settings_constraints_replace_previous>
        <table_engines_require_grant>true</table_engines_require_grant>
    </access_control_improvements>
</clickhouse>
