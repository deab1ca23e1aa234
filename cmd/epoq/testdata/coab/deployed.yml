coab_completion_marker:
  context:
    organization_guid: o1
    platform: cloudfoundry
    space_guid: s1
    user_guid: u1
  deployment_name: c_ID
  instance_id: ID
  maintenance_info:
    version: 1.0.0
  parameters:
    ratio: 2
    size: 1
    x-osb-cmdb:
      annotations:
        brokered_service_context_space_annotations: '{"example.com/team":"blue"}'
      labels:
        brokered_service_instance_guid: g-ID
  plan_id: plan-small
  service_id: cache-service
name: c_ID
