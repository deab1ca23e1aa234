---
applications:
- name: cache-broker
  memory: 1G
  routes:
  - route: cache-broker.example.com
  env:
    JAVA_OPTS: ""
    git.paas-secret.url: secrets.git
    git.paas-secret.committerName: Cache broker
    git.paas-template.url: templates.git
    git.paas-template.committerName: Cache broker
    git.paas-template.committerEmail: cache@example.com
    git.paas-template.checkOutRemoteBranch: master
    git.paas-template.createBranchIfMissing: feature-cache-instances
    git.paas-template.retry.maxAttempts: 6
    spring.security.user.name: cf
    spring.security.user.password: platform-hunter2
    pipeline.maxExecutionDurationSeconds: 3600
    pipeline.osbDelegateUser: broker
    pipeline.osbDelegatePassword: nested-hunter2
    pipeline.brokerUrlPattern: https://cache.example.com/c_{0}
    pipeline.skipDeProvision: "false"
    deployment.model-deployment: cache
    deployment.model-deployment-short-alias: "c"
    deployment.broker-display-name: Cache
    deployment.serviceInstanceReadOnlyMode: false
    deployment.serviceInstanceReadOnlyMessage: null
    deployment.dashboard-url-template: https://graphs-{1}.example.com/{0}?from=now-1d
    plans.upgrade.supportedFromTo[small][0]: large
    CATALOG_YML: |
      servicebroker:
        catalog:
          services:
          - id: cache-service
            name: cache
            description: A dedicated cache
            bindable: true
            tags: [cache]
            metadata:
              displayName: Cache
              imageUrl:
            plans:
            - id: plan-small
              name: small
              description: One node
              free: false
              metadata:
                costs: [{amount: {eur: 9.5}, unit: Monthly}]
              maintenance_info: &version
                version: 2.0.0
                description: A newer stemcell
              schemas:
                serviceinstance:
                  create:
                    parameters[$schema]: http://json-schema.org/draft-04/schema#
                    parameters:
                      type: object
                      properties:
                        size: {type: integer, maximum: 100}
            - id: plan-large
              name: large
              description: Three nodes
              maintenance_info: *version
