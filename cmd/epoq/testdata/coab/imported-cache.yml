# Imported from COAB. It belongs in services/ of the templates repository.
model: "cache"
# These two start the names of the deployments that exist. Do not change them.
alias: "c"
separator: "_"
display_name: "Cache"
layout: linked
timeout: 1h0m0s
dashboard_url: "https://graphs-((parameters.x-osb-cmdb.labels.brokered_service_instance_guid)).example.com/((instance_id))?from=now-1d"
nested_broker:
  url: "https://cache.example.com/c_((instance_id))"
  skip_deprovision: false
# By plan name, the only plan changes allowed. They also need plan_updateable.
supported_upgrades_from_to:
  "small": ["large"]
catalog:
  id: cache-service
  name: cache
  description: A dedicated cache
  tags:
    - cache
  bindable: true
  plan_updateable: true
  metadata:
    displayName: Cache
  plans:
    - id: plan-small
      name: small
      description: One node
      metadata:
        costs:
          - amount:
              eur: 9.5
            unit: Monthly
      free: false
      maintenance_info:
        version: 2.0.0
        description: A newer stemcell
      schemas:
        service_instance:
          create:
            parameters:
              $schema: http://json-schema.org/draft-04/schema#
              properties:
                size:
                  maximum: 100
                  type: integer
              type: object
    - id: plan-large
      name: large
      description: Three nodes
      maintenance_info:
        version: 2.0.0
        description: A newer stemcell
