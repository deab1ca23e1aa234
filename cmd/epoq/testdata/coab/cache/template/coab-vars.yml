---
deployment_name: "cache"
plan_id: "plan-small"
