# Load this after overlay.yaml, for a second environment on the same gateway. It has a tool, and an agent of its own,
# by whose name gateway_profiles.yaml gives it other rules.
weather_tools:
  resources_servers:
    weather_tools:
      entrypoint: app.py
      domain: agent

weather_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      max_steps: 4
      resources_server: {type: resources_servers, name: weather_tools}
      model_server: {type: responses_api_models, name: policy_model}

weather_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: weather_agent}
