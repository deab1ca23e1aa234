---
epoq: "3.1798190000"
deployment_name: "r_7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21"
instance_id: "7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21"
service_id: "redis-service"
plan_id: "large"
context:
  platform: "cloudfoundry"
  user_guid: "u1"
  space_guid: "s1"
  organization_guid: "o1"
  name: "orders db (prod)"
parameters:
  cacheSizeMb: 4096
  evictionPolicy: "allkeys-lru"
maintenance_info:
  version: "1.0.0"
