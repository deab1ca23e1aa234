openapi: 3.0.3
info:
  title: Runs
  version: "1"
paths:
  /runs:
    post:
      operationId: startRun
      summary: Start a run
      description: Only a restore takes arguments. For any other run, the body is empty or {}.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [backup]
              additionalProperties: false
              properties:
                backup: {type: string, description: 'An id, or "latest" for the latest that was not taken before a restore'}
                skip_backup: {type: boolean, description: Take no backup first}
      responses:
        "202":
          description: The request is committed. Poll the run until it has ended.
          headers:
            Location: {required: true, description: The path of the run, schema: {type: string}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        "400": {$ref: "#/components/responses/Refused"}
        "404": {$ref: "#/components/responses/NotFound"}
        "422": {$ref: "#/components/responses/Busy"}
        default: {$ref: "#/components/responses/Refused"}
    get:
      operationId: listRuns
      summary: List the recent runs, newest first
      responses:
        "200":
          description: The runs.
          content:
            application/json:
              schema:
                type: object
                required: [runs]
                properties:
                  runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /runs/{run_id}:
    parameters:
    - {name: run_id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getRun
      summary: Fetch a run
      responses:
        "200":
          description: The run.
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: cancelRun
      summary: Cancel a run that is still pending
      responses:
        "200":
          description: The run is cancelled, and will never start.
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        "404": {$ref: "#/components/responses/NotFound"}
        "409":
          description: The run has already succeeded or failed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "422": {$ref: "#/components/responses/Busy"}
        default: {$ref: "#/components/responses/Refused"}
  /backups:
    get:
      operationId: listBackups
      summary: List the instance's backups, newest first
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
                      required: [id, reason, started_at, finished_at, size]
                      properties:
                        id: {type: string}
                        reason: {type: string, enum: [requested, scheduled, before-upgrade, before-destructive-change, before-restore, final]}
                        started_at: {type: string, format: date-time}
                        finished_at: {type: string, format: date-time}
                        size: {type: integer, description: The bytes of data before compression}
                        plan: {type: string}
                        version: {type: string}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
components:
  responses:
    NotFound:
      description: There is no such instance or run, or the instance's plan lacks the extension.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Busy:
      description: ConcurrencyError. A run or an operation on the instance is under way.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Refused:
      description: The description says why. After a 503, try again.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error:
      type: object
      required: [description]
      properties:
        error: {type: string}
        description: {type: string}
    Run:
      type: object
      required: [id, extension, errand, scheduled, state, description, requested_at, deadline]
      properties:
        id: {type: string}
        extension: {type: string}
        errand: {type: string, description: Empty for a backup or a restore}
        backup: {type: string, description: The id of the backup that a restore reads}
        scheduled: {type: boolean, description: Whether the schedule asked for the run}
        state: {type: string, enum: [pending, in progress, succeeded, failed, cancelled]}
        description: {type: string}
        requested_at: {type: string, format: date-time}
        deadline: {type: string, format: date-time, description: When the run fails unless it has a result}
        started_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time}
        exit_code: {type: integer, description: Absent unless the errand ran to its end}
        output: {type: string, maxLength: 4096, description: The end of what the errand printed}
