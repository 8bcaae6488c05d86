# Makes NeMo Gym call a running genrm-gateway in place of genrm_compare. Put this folder in NEMO_GYM_EXTRA_ROOTS,
# and load this file where you loaded genrm_compare.yaml. docs/gym.md has the steps.
config_paths:
  - resources_servers/genrm_compare/configs/genrm_compare.yaml

# The instance keeps its name, so agents and datasets stay as they are.
genrm_compare_resources_server:
  resources_servers:
    _delete_key: genrm_compare
    genrm_gateway:
      entrypoint: app.py
      domain: rlhf
      host: ${oc.env:GENRM_GATEWAY_HOST,127.0.0.1}
      port: 8400  # Gym refuses a variable here

# Gym would pick a random port for its judge, where the gateway could not find it.
genrm_model:
  responses_api_models:
    genrm_model:
      port: 8401

# Each waiting row holds a connection. Past Gym's default of 1,024, waiting rows block their own siblings.
global_aiohttp_connector_limit_per_host: 16384
