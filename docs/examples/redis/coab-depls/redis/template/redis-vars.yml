# Sizes for every plan that has no redis-vars_<plan id>.yml of its own.
# VM types, zones and networks must exist in the director's cloud config.
redis_instances: 1
redis_vm_type: default
redis_disk_mb: 2048
