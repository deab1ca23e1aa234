# Replaces redis-vars.yml for the plan whose id is "large". The two files are
# not merged, so this one sets every variable.
redis_instances: 3
redis_vm_type: large
redis_disk_mb: 20480
