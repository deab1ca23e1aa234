---
deployment_name: "c_ID"
instance_id: "ID"
service_id: "cache-service"
plan_id: "plan-small"
context:
  platform: "cloudfoundry"
  user_guid: "u1"
  space_guid: "s1"
  organization_guid: "o1"
parameters:
  size: 1
  ratio: 2.0
  x-osb-cmdb:
    annotations:
      brokered_service_context_space_annotations: "{\"example.com/team\":\"blue\"}"
    labels:
      brokered_service_instance_guid: "g-ID"
maintenance_info:
  version: "1.0.0"
  description: null
