# All that the platform may ask of the nested broker's admin API. The paths are
# below the proxy's path. Other routes, queries and fields are refused.
openapi: 3.0.3
info:
  title: MySQL restore
  version: "1"
paths:
  /backups:
    get:
      operationId: listBackups
      summary: List the backups
      responses:
        "200":
          description: The backups.
          content:
            application/json:
              schema:
                type: object
                required: [backups]
                properties:
                  backups:
                    type: array
                    items:
                      type: object
                      required: [id, created_at]
                      properties:
                        id: {$ref: "#/components/schemas/BackupID"}
                        created_at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Refused"}
  /restores:
    post:
      operationId: restore
      summary: Replace the data with that of a backup
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [backup_id]
              properties:
                backup_id: {$ref: "#/components/schemas/BackupID"}
      responses:
        "200":
          description: The restore has begun, or is done.
          content:
            application/json:
              schema:
                type: object
                required: [backup_id, state]
                properties:
                  backup_id: {$ref: "#/components/schemas/BackupID"}
                  state: {type: string, enum: [restoring, restored]}
        default: {$ref: "#/components/responses/Refused"}
components:
  schemas:
    BackupID: {type: string, pattern: "^[a-z0-9-]{1,64}$"}
  responses:
    Refused:
      description: The description says why.
      content:
        application/json:
          schema:
            type: object
            required: [description]
            properties:
              description: {type: string}
