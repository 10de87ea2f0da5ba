# The properties of Wise's own forks, by package. Other taps of the same program name differ.

pipelinewise-tap-postgres:
  tap_stream_id_pattern: "{{schema_name}}-{{table_name}}"
  tap_stream_name_pattern: "{{schema_name}}-{{table_name}}"
  tap_catalog_argument: --properties
  default_replication_method: LOG_BASED
  default_data_flattening_max_level: 0
  tap_config_extras:
    tap_id: "{{tap_id}}"

pipelinewise-tap-mysql:
  tap_stream_id_pattern: "{{schema_name}}-{{table_name}}"
  tap_stream_name_pattern: "{{schema_name}}-{{table_name}}"
  tap_catalog_argument: --properties
  default_replication_method: LOG_BASED
  default_data_flattening_max_level: 0
  tap_config_extras:
    server_id: "{{server_id}}"

pipelinewise-tap-oracle:
  tap_stream_id_pattern: "{{schema_name}}-{{table_name}}"
  tap_stream_name_pattern: "{{schema_name}}-{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: LOG_BASED
  default_data_flattening_max_level: 0

pipelinewise-tap-snowflake:
  tap_stream_id_pattern: "{{database_name}}-{{schema_name}}-{{table_name}}"
  tap_stream_name_pattern: "{{schema_name}}-{{table_name}}"
  tap_catalog_argument: --properties
  default_replication_method: INCREMENTAL
  default_data_flattening_max_level: 0
  tap_config_extras:
    tables: "{{tables}}"

pipelinewise-tap-mongodb:
  tap_stream_id_pattern: "{{database_name}}-{{table_name}}"
  tap_stream_name_pattern: "{{database_name}}-{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: LOG_BASED
  default_data_flattening_max_level: 0
  tap_config_extras:
    database: "{{database_name}}"
    include_schemas_in_destination_stream_name: "true"

pipelinewise-tap-kafka:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --properties
  default_replication_method: LOG_BASED
  default_data_flattening_max_level: 0
  tap_config_extras:
    local_store_dir: "{{temp_dir}}"
    encoding: "utf-8"

pipelinewise-tap-s3-csv:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --properties
  default_replication_method: INCREMENTAL
  default_data_flattening_max_level: 0
  tap_config_extras:
    tables: "{{s3_csv_tables}}"

pipelinewise-tap-salesforce:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --properties
  default_replication_method: INCREMENTAL
  default_data_flattening_max_level: 10
  tap_config_extras:
    select_fields_by_default: true

pipelinewise-tap-jira:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --properties
  default_replication_method: INCREMENTAL
  default_data_flattening_max_level: 0

pipelinewise-tap-github:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --properties
  default_replication_method: LOG_BASED
  default_data_flattening_max_level: 0

pipelinewise-tap-zendesk:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: INCREMENTAL
  default_data_flattening_max_level: 10

pipelinewise-tap-zuora:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: FULL_TABLE
  default_data_flattening_max_level: 10

pipelinewise-tap-google-analytics:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: INCREMENTAL
  default_data_flattening_max_level: 0

pipelinewise-tap-shopify:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: INCREMENTAL
  default_data_flattening_max_level: 0

pipelinewise-tap-twilio:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: INCREMENTAL
  default_data_flattening_max_level: 0

pipelinewise-tap-slack:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: LOG_BASED
  default_data_flattening_max_level: 0

pipelinewise-tap-mixpanel:
  tap_stream_id_pattern: "{{table_name}}"
  tap_stream_name_pattern: "{{table_name}}"
  tap_catalog_argument: --catalog
  default_replication_method: LOG_BASED
  default_data_flattening_max_level: 0
