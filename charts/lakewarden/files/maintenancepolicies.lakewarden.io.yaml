---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancepolicies.lakewarden.io
spec:
  group: lakewarden.io
  names:
    categories:
    - lakewarden
    kind: MaintenancePolicy
    plural: maintenancepolicies
    shortNames:
    - lwpolicy
    singular: maintenancepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.selectedTables
      name: Tables
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.lastSuccessTime
      name: Last Success
      type: date
    - jsonPath: .status.nextScheduleTime
      name: Next
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A MaintenancePolicy creates a MaintenanceRun for each Table that it selects, on a schedule or on request.
        properties:
          spec:
            description: The tasks to run, the Tables to run them on, and the schedule.
            properties:
              dryRun:
                description: If this is true, every run of the policy is a dry run. The default is false.
                type: boolean
              failedRunsHistoryLimit:
                description: The number of failed runs to keep for each table. The default is 1.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
              jitter:
                description: |-
                  Delays each table's scheduled run by up to this duration, but never past the next scheduled
                  time. A table gets the same delay every time. By default, there is no delay.
                nullable: true
                pattern: ^([0-9]+[wdhms])+$
                type: string
              maxConcurrentRuns:
                description: |-
                  The maximum number of this policy's runs that may be unfinished at the same time in one
                  namespace. The default is 4.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                nullable: true
                type: integer
              resources:
                description: The CPU and memory of each run's worker. This replaces the Catalog's `worker.resources`.
                nullable: true
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims, that are used by this container.

                      This is an alpha field and requires enabling the DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: Name must match the name of one entry in pod.spec.resourceClaims of the Pod where this field is used. It makes that resource available inside a container.
                          type: string
                        request:
                          description: Request is the name chosen for a request in the referenced claim. If empty, everything from the claim is made available, otherwise only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  limits:
                    additionalProperties:
                      description: "Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.\n\nThe serialization format is:\n\n``` <quantity>        ::= <signedNumber><suffix>\n\n\t(Note that <suffix> may be empty, from the \"\" case in <decimalSI>.)\n\n<digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= \"+\" | \"-\" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei\n\n\t(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)\n\n<decimalSI>       ::= m | \"\" | k | M | G | T | P | E\n\n\t(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)\n\n<decimalExponent> ::= \"e\" <signedNumber> | \"E\" <signedNumber> ```\n\nNo matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.\n\nWhen a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.\n\nBefore serializing, Quantity will be put in \"canonical form\". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:\n\n- No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.\n\nThe sign will be omitted unless the number is negative.\n\nExamples:\n\n- 1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\"\n\nNote that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.\n\nNon-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)\n\nThis format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation."
                      x-kubernetes-int-or-string: true
                    description: 'Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                    type: object
                  requests:
                    additionalProperties:
                      description: "Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.\n\nThe serialization format is:\n\n``` <quantity>        ::= <signedNumber><suffix>\n\n\t(Note that <suffix> may be empty, from the \"\" case in <decimalSI>.)\n\n<digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= \"+\" | \"-\" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei\n\n\t(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)\n\n<decimalSI>       ::= m | \"\" | k | M | G | T | P | E\n\n\t(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)\n\n<decimalExponent> ::= \"e\" <signedNumber> | \"E\" <signedNumber> ```\n\nNo matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.\n\nWhen a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.\n\nBefore serializing, Quantity will be put in \"canonical form\". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:\n\n- No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.\n\nThe sign will be omitted unless the number is negative.\n\nExamples:\n\n- 1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\"\n\nNote that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.\n\nNon-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)\n\nThis format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation."
                      x-kubernetes-int-or-string: true
                    description: 'Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                    type: object
                type: object
              retries:
                description: |-
                  How often a run that fails for a cause that may pass is tried again in the same round. The
                  default is 0.
                format: int32
                maximum: 20.0
                minimum: 0.0
                nullable: true
                type: integer
              runWhen:
                description: |-
                  With `Always`, each round runs on every selected Table. With `Needed`, a round starts with a
                  survey, and skips the Tables on which the tasks have nothing to do. The default is `Always`.
                enum:
                - Always
                - Needed
                type: string
              schedule:
                description: |-
                  A cron schedule in the syntax of a CronJob, which includes `@daily` and `@every 6h`. Without
                  a schedule, the policy runs only on request.
                nullable: true
                type: string
              startingDeadlineSeconds:
                description: |-
                  If the operator notices a scheduled time more than this many seconds late, it skips that
                  time and records the Warning Event `MissedSchedule`. By default, it always acts on the
                  latest missed time.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              successfulRunsHistoryLimit:
                description: The number of successful runs to keep for each table. The default is 3.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
              suspend:
                description: |-
                  If this is true, the policy creates no new runs, whether scheduled or requested. Existing
                  runs continue. When you resume the policy, it acts on the latest missed scheduled time and
                  on any new request. The default is false.
                type: boolean
              tableSelector:
                description: |-
                  Selects Tables by their labels. Write `{}` to select all of them. Set this field, `tables`
                  or both. A null or an empty list in the selector is an error.
                nullable: true
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'give at least one label or expression; to select every Table, write tableSelector: {}'
                  rule: (!has(self.matchLabels) && !has(self.matchExpressions)) || (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
              tables:
                description: |-
                  Selects Tables by globs on their identifier, or on their location if they have no
                  identifier. If `tableSelector` is also set, a Table must match both.
                nullable: true
                properties:
                  exclude:
                    description: A table is not selected if it matches one of these globs.
                    items:
                      type: string
                    type: array
                  include:
                    description: |-
                      If this is set, a table is selected only if it matches one of these globs, such as
                      `sales.*`.
                    items:
                      type: string
                    minItems: 1
                    nullable: true
                    type: array
                type: object
                x-kubernetes-validations:
                - message: 'give at least one glob in include or exclude; to select every Table, write tableSelector: {}'
                  rule: has(self.include) || (has(self.exclude) && size(self.exclude) > 0)
              tasks:
                description: |-
                  The tasks that each run executes, in order. Each entry names exactly one task. The first
                  task that fails ends the run.
                items:
                  description: One task. Exactly one field is set.
                  properties:
                    checkpointLog:
                      description: Writes a checkpoint of a Delta table if one is due, and deletes its expired log files.
                      nullable: true
                      type: object
                    copyTable:
                      description: Copies the files that a replica lacks, verifies the replica, and publishes it.
                      nullable: true
                      properties:
                        adoptExistingFiles:
                          description: |-
                            If this is true, the task accepts a target that another tool has seeded with the source's
                            files. It compares each data file that is already there with the source's, and refuses the
                            copy if one differs. The default is false.
                          type: boolean
                        allowOutsideTable:
                          description: |-
                            If this is true, `prune` also deletes files that were copied to places outside the replica's
                            locations and write paths. By default such files are kept as `OutsideTable`, because another
                            replica may share them.
                          type: boolean
                        endVersion:
                          description: |-
                            The version to copy. For Iceberg, give the name of a metadata file in the table's metadata
                            log. For Delta, give the version number as a string. The default is the current version.
                          nullable: true
                          type: string
                        onDiverged:
                          description: |-
                            What to do if someone else has written to the replica. `Refuse` fails the run, and `Replace`
                            overwrites those changes with the source's state. A promoted replica, or a table with
                            another UUID, is never replaced. The default is `Refuse`.
                          enum:
                          - Refuse
                          - Replace
                          type: string
                        prefixes:
                          description: The pairs of directories that map each path at the source to its path at the target.
                          items:
                            description: Maps the paths under a source directory to the same paths under a target directory.
                            properties:
                              source:
                                description: The location of a directory at the source. It matches a path literally, and only at a `/`.
                                type: string
                              target:
                                description: The location of the directory that replaces it at the target.
                                type: string
                            required:
                            - source
                            - target
                            type: object
                          maxItems: 32
                          minItems: 1
                          type: array
                        prune:
                          description: |-
                            If this is true, the task deletes the replica's files that the replica no longer references.
                            The default is false.
                          type: boolean
                        shards:
                          description: |-
                            The number of pods that share the copying of data files on a cluster. Only one task in a run
                            may have more than one shard. The default is 1.
                          format: int32
                          maximum: 100.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        targetCatalogRef:
                          description: |-
                            The Catalog that holds the replica, and whose properties and Secrets give access to the
                            target. The default is the Table's own Catalog. The pod always uses the `worker` settings of
                            the source's Catalog.
                          nullable: true
                          properties:
                            name:
                              description: The name of the object, which must be in the same namespace.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        targetIdentifier:
                          description: |-
                            The replica's identifier in the target catalog. The default is the source's identifier. If
                            neither this field nor `targetCatalogRef` is set, or if the target is a `filesystem`
                            Catalog, an Iceberg replica is a directory in Hadoop's layout.
                          nullable: true
                          type: string
                        verify:
                          description: |-
                            How new files are checked before they are published. `Size` checks that each file exists and
                            has the right size. `Content` also reads each file back and compares it with the source. The
                            default is `Size`.
                          enum:
                          - Size
                          - Content
                          type: string
                        verifyInterval:
                          description: |-
                            How often a copy verifies the whole replica, and repairs it. The copies in between look only
                            at what is new. With `0s`, every copy verifies it. The default is `24h`.
                          nullable: true
                          type: string
                      required:
                      - prefixes
                      type: object
                    deleteOrphanFiles:
                      description: Deletes old files that no snapshot references. On a Delta table, this is a full VACUUM.
                      nullable: true
                      properties:
                        allowMissingFiles:
                          description: |-
                            If this is true, the task continues even though files of a current snapshot or version are
                            missing. By default such a run is refused with `LiveFilesMissing`.
                          type: boolean
                        allowOutsideTable:
                          description: |-
                            If this is true, `location` may be outside the table's own location, but still not inside
                            another table. By default such a run is refused with `LocationNotAllowed`.
                          type: boolean
                        allowShortRetention:
                          description: |-
                            If this is true, the cutoff may be less than 24 hours ago, or within a Delta table's
                            retention. That can delete the files of a running write or query. By default such a run is
                            refused with `RetentionTooShort`.
                          type: boolean
                        equalAuthorities:
                          additionalProperties:
                            type: string
                          description: |-
                            A map from authorities, such as buckets or hosts, to the authority that they are equivalent
                            to. A key may be a comma-separated list.
                          type: object
                        equalSchemes:
                          additionalProperties:
                            type: string
                          description: |-
                            A map from schemes to the scheme that they are equivalent to. A key may be a comma-separated
                            list. By default, `s3a` and `s3n` map to `s3`.
                          type: object
                        exclude:
                          description: |-
                            Globs of files and directories to keep. A glob can be a path relative to the table's
                            location or to the scanned directory, a bare file name, or a whole location. `*` also
                            matches `/`.
                          items:
                            type: string
                          type: array
                        ignoreTableUuids:
                          description: |-
                            The UUIDs of dropped tables that left files in this table's directory. The task may delete
                            those files, instead of being refused with `SharedLocation`. If you list the table's own
                            UUID, the task stops protecting the commits that another catalog made to this table.
                          items:
                            type: string
                          type: array
                        keepDefaultRetention:
                          description: |-
                            If this is true, the task keeps at least what it would keep without `olderThan`. Lakewarden
                            sets this on a run when another policy that selects the table omits `olderThan`. The default
                            is false.
                          type: boolean
                        location:
                          description: |-
                            The directory to scan. If you set this, the task deletes orphans in every folder beneath it.
                            By default, it scans the table's location, and deletes only in the folders that the table's
                            format writes to. A `write.data.path` outside the table needs a task of its own, with
                            `allowOutsideTable`.
                          nullable: true
                          type: string
                        maxConcurrentDeletes:
                          description: |-
                            The maximum number of delete requests in flight. One request to S3 deletes up to 1,000
                            files. The default is 8.
                          format: int32
                          maximum: 1024.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        maxDeletePercent:
                          description: |-
                            The run is refused with `TooManyOrphans` if there are more than 1,000 orphans, not counting
                            metadata, and they are more than this percentage of the listed files. The default is 50.
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        olderThan:
                          description: |-
                            The cutoff, as an age such as `72h` or as an RFC 3339 time. Only files that were last
                            modified before the cutoff are deleted, so the age must be longer than your longest write.
                            For Iceberg, the default is `3d`. For Delta, it is the table property
                            `delta.deletedFileRetentionDuration`, or else one week.
                          nullable: true
                          type: string
                        prefixMismatchMode:
                          description: |-
                            What to do with a file that has the same path as a live file, but another scheme or
                            authority. `Error` refuses the run, `Ignore` keeps the file, and `Delete` deletes it. The
                            default is `Error`.
                          enum:
                          - Error
                          - Ignore
                          - Delete
                          - ERROR
                          - IGNORE
                          - DELETE
                          type: string
                        trash:
                          description: |-
                            How long deleted files stay in the trash, from which `restoreFiles` can restore them. By
                            default, orphans stay there for `7d`, but two kinds of file are deleted at once: an Iceberg
                            table's old metadata files, and the files that a Delta log has removed. If you set this
                            field, it applies to all of these files.
                          nullable: true
                          properties:
                            keepFor:
                              description: |-
                                How long the files stay in the trash, such as `7d`. After that, the next orphan scan or
                                expiry deletes them permanently. With `0s`, they are deleted at once.
                              pattern: ^([0-9]+[wdhms])+$
                              type: string
                          required:
                          - keepFor
                          type: object
                      type: object
                    demoteTable:
                      description: Turns a table into a replica, so that a copy can continue its history.
                      nullable: true
                      properties:
                        discardCommits:
                          description: |-
                            If this is true, the next copy to this table may discard the commits that the table has now
                            and that the copy's source lacks. The default is false.
                          type: boolean
                      type: object
                    enableRowTracking:
                      description: Gives each row of a Delta table an id, without rewriting any data file.
                      nullable: true
                      properties:
                        maxFilesPerCommit:
                          description: The maximum number of files that get ids in one commit. The default is 10,000.
                          format: int32
                          maximum: 100000.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                    expireSnapshots:
                      description: Removes old snapshots of an Iceberg table, and deletes the files that only they referenced.
                      nullable: true
                      properties:
                        allowMissingFiles:
                          description: |-
                            If this is true, snapshots expire even though files that replaced their data are missing.
                            You can then no longer roll back to those snapshots. By default such a run is refused with
                            `LiveFilesMissing`.
                          type: boolean
                        allowOutsideTable:
                          description: |-
                            If this is true, the task also deletes expired files outside the table's locations and write
                            paths, such as files that `add_files` imported. By default such files are kept as
                            `OutsideTable`.
                          type: boolean
                        allowShortRetention:
                          description: |-
                            If this is true, the cutoff may be less than one hour ago, which can delete the files of a
                            running query. By default such a run is refused with `RetentionTooShort`, because `3m` means
                            three minutes and is easily mistaken for three months.
                          type: boolean
                        ignoreFlinkCheckpoints:
                          description: |-
                            If this is true, the task keeps no snapshots for Flink. Set it only when the Flink jobs that
                            wrote the table will never be restored. The default is false.
                          type: boolean
                        ignoreTableUuids:
                          description: |-
                            The UUIDs of tables whose metadata files in this table's directory are abandoned, and must
                            not stop the expiry. If you list the table's own UUID, the task stops protecting the commits
                            that another catalog made to this table.
                          items:
                            type: string
                          type: array
                        keepDefaultRetention:
                          description: |-
                            If this is true, the task keeps at least what it would keep without `olderThan`. Lakewarden
                            sets this on a run when another policy that selects the table omits `olderThan`. The default
                            is false.
                          type: boolean
                        keepStagedSnapshotsFor:
                          description: |-
                            How long the task keeps a write-audit-publish snapshot that has not been published. The
                            default is `30d`.
                          nullable: true
                          pattern: ^([0-9]+[wdhms])+$
                          type: string
                        keepWriterMarkersFor:
                          description: |-
                            How long a streaming writer can be stopped and still restart without writing rows twice. The
                            task keeps each writer's latest commit, and every later snapshot on its branch, for this
                            duration. The default is `7d`.
                          nullable: true
                          pattern: ^([0-9]+[wdhms])+$
                          type: string
                        olderThan:
                          description: |-
                            The cutoff, as an age such as `7d` or as an RFC 3339 time. Snapshots that stopped being
                            current before the cutoff may expire. Time travel to any later moment keeps working, and so
                            does any query that started later. The default is the table property
                            `history.expire.max-snapshot-age-ms`, or else `5d`.
                          nullable: true
                          type: string
                        overrideTableRetention:
                          description: |-
                            If this is true, `olderThan` and `retainLast` apply even if the table's properties ask to
                            keep more. By default, whichever keeps more applies. A branch's own settings take precedence
                            in both cases.
                          type: boolean
                        retainLast:
                          description: |-
                            The number of snapshots that each branch keeps, however old they are. The default is the
                            table property `history.expire.min-snapshots-to-keep`, or else 1.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        trash:
                          description: |-
                            If this is set, the task moves the expired files and a copy of the earlier metadata file to
                            the trash, from which `restoreFiles` can restore them. By default, expired files are deleted
                            at once.
                          nullable: true
                          properties:
                            keepFor:
                              description: |-
                                How long the files stay in the trash, such as `7d`. After that, the next orphan scan or
                                expiry deletes them permanently. With `0s`, they are deleted at once.
                              pattern: ^([0-9]+[wdhms])+$
                              type: string
                          required:
                          - keepFor
                          type: object
                      type: object
                    listTrash:
                      description: Lists the content of the table's trash in the worker's log. It changes nothing.
                      nullable: true
                      properties:
                        files:
                          description: The files to list, by their original paths. By default, the task lists the first 100.
                          properties:
                            limit:
                              description: The most files to list. The default is 100.
                              format: int32
                              maximum: 10000.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            offset:
                              description: The number of matching files to skip first. The default is 0.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            outcomes:
                              description: The outcomes to list, such as `trashed` or `kept`.
                              items:
                                type: string
                              type: array
                            paths:
                              description: Globs that match a file's name or its whole location. `*` also matches `/`.
                              items:
                                type: string
                              type: array
                            reasons:
                              description: The reasons for keeping a file, such as `TooRecent`.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    promoteReplica:
                      description: Turns a replica into an independent table.
                      nullable: true
                      properties:
                        identifier:
                          description: |-
                            The identifier under which to register the replica, if its catalog has no entry for it. The
                            default is the identifier that it was copied to.
                          nullable: true
                          type: string
                      type: object
                    readReport:
                      description: Lists the content of a run's reports in the worker's log. It changes nothing.
                      nullable: true
                      properties:
                        files:
                          description: The files to list. By default, the task lists the first 100.
                          properties:
                            limit:
                              description: The most files to list. The default is 100.
                              format: int32
                              maximum: 10000.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            offset:
                              description: The number of matching files to skip first. The default is 0.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            outcomes:
                              description: The outcomes to list, such as `trashed` or `kept`.
                              items:
                                type: string
                              type: array
                            paths:
                              description: Globs that match a file's name or its whole location. `*` also matches `/`.
                              items:
                                type: string
                              type: array
                            reasons:
                              description: The reasons for keeping a file, such as `TooRecent`.
                              items:
                                type: string
                              type: array
                          type: object
                        run:
                          description: |-
                            The name of the run whose reports are read. The default is the run that wrote the table's
                            latest report.
                          nullable: true
                          type: string
                        runUid:
                          description: The UID of that run, in case several runs have had its name.
                          nullable: true
                          type: string
                      type: object
                    resolveCommits:
                      description: |-
                        Finds the outcome of commits whose status is unknown. The operator runs this task
                        automatically.
                      nullable: true
                      properties:
                        abandon:
                          description: |-
                            The ids of commits to give up on if their outcome is still unknown. This is a last resort,
                            because an abandoned commit no longer blocks deletion.
                          items:
                            type: string
                          type: array
                      type: object
                    restoreFiles:
                      description: Restores files from the trash. It never overwrites a file.
                      nullable: true
                      properties:
                        all:
                          description: If this is true, the task restores every file in the table's trash. The default is false.
                          type: boolean
                        run:
                          description: |-
                            The name of a run. The task restores every file that a run of this name moved to the table's
                            trash.
                          nullable: true
                          type: string
                        trashLocation:
                          description: |-
                            The `trashLocation` from the result of one run. The task restores every file that this run
                            moved to the trash, even if the table cannot be loaded. By default, it restores every file
                            that the table references but that is missing from storage, whichever run moved it.
                          nullable: true
                          type: string
                      type: object
                    rewriteDataFiles:
                      description: Compacts data files, and applies their deletes. On a Delta table, this is OPTIMIZE.
                      nullable: true
                      properties:
                        branch:
                          description: The branch of an Iceberg table to compact. The default is `main`.
                          minLength: 1
                          nullable: true
                          type: string
                        deleteFileThreshold:
                          description: |-
                            A data file is rewritten if at least this many delete files apply to it, including equality
                            deletes. The default is 10.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        deletedRowsPercent:
                          description: |-
                            A data file is rewritten if at least this percentage of its rows is deleted, by a deletion
                            vector or by position delete files that name only that file. The default is 30, or 5 for
                            Delta.
                          format: int32
                          maximum: 100.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        maxBytes:
                          description: |-
                            The total size of the data files that one run may rewrite, such as `50Gi`. The groups with
                            the most benefit for each byte go first. A run exceeds this only if it could otherwise
                            rewrite nothing. By default there is no limit.
                          minimum: 1024.0
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        maxFileSize:
                          description: |-
                            A file that is larger than this is split. The default is 180% of the target size. For Delta,
                            no file is split by default.
                          minimum: 1024.0
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        minFileSize:
                          description: |-
                            A file that is smaller than this is a candidate for being combined with others. The default
                            is 75% of the target size.
                          minimum: 1024.0
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        minInputFiles:
                          description: |-
                            The number of candidates at which a partition is rewritten, even if they would not fill one
                            file of the target size. A single small file is left alone, whatever this is. The default
                            is 5, or 2 for Delta.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        partitionIdleFor:
                          description: |-
                            If this is set, the task leaves alone each partition to which a writer has added a data file
                            or a delete file within this duration, such as `1h`.
                          nullable: true
                          pattern: ^([0-9]+[wdhms])+$
                          type: string
                        rewriteAll:
                          description: |-
                            If this is true, every selected file is rewritten, whatever its size, and even if it is
                            alone in its partition. The default is false.
                          type: boolean
                        shards:
                          description: |-
                            The number of pods that share the rewriting on a cluster. Only one task in a run may have
                            more than one shard. The default is 1.
                          format: int32
                          maximum: 100.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        sortBy:
                          description: |-
                            The sort keys, such as `ts DESC NULLS LAST` or `bucket(16, id)`. For `ZOrder`, give only
                            column names. The default is the table's sort order, or its clustering columns.
                          items:
                            type: string
                          maxItems: 64
                          type: array
                        strategy:
                          description: |-
                            How the rows of the new files are ordered. `BinPack` does not order them, `Sort` orders them
                            by one key after another, and `ZOrder` clusters them by several columns at once. The default
                            is `Sort` if `sortBy` is set or the table has a sort order, and otherwise `BinPack`. In a
                            Delta table with several clustering columns, it is `ZOrder`.
                          enum:
                          - BinPack
                          - Sort
                          - ZOrder
                          type: string
                        targetFileSize:
                          description: |-
                            The size of the new files, such as `256Mi`. The default is the table property
                            `write.target-file-size-bytes`, or else `512Mi`. For Delta, it is `delta.targetFileSize`, or
                            else `1Gi`.
                          minimum: 1024.0
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        verify:
                          description: |-
                            How new files are checked before they are committed. `Counts` checks that every row is
                            accounted for. `Content` also reads each new file back, and compares a checksum of its rows
                            with the input's, so it never copies a row group undecoded. The default is `Counts`.
                          enum:
                          - Counts
                          - Content
                          type: string
                        where:
                          description: |-
                            A SQL predicate on the source columns of partition fields, such as `ts >= '2026-01-01'`. It
                            selects the files that may hold matching rows, and all rows of those files are rewritten.
                            By default, every file is selected.
                          nullable: true
                          type: string
                      type: object
                    rewriteManifests:
                      description: Regroups the entries of an Iceberg table's manifests by partition.
                      nullable: true
                      properties:
                        branch:
                          description: The branch whose manifests are rewritten. The default is `main`.
                          minLength: 1
                          nullable: true
                          type: string
                        targetManifestSize:
                          description: |-
                            The size of the new manifests, such as `16Mi`. The default is the table property
                            `commit.manifest.target-size-bytes`, or else `8Mi`.
                          minimum: 1024.0
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                      type: object
                    rewriteTablePath:
                      description: |-
                        Stages an Iceberg table's metadata with rewritten paths, and lists the files that another
                        tool must copy.
                      nullable: true
                      properties:
                        endVersion:
                          description: The name of the last metadata file to rewrite. The default is the current metadata file.
                          nullable: true
                          type: string
                        prefixes:
                          description: The pairs of directories that map each path at the source to its path at the target.
                          items:
                            description: Maps the paths under a source directory to the same paths under a target directory.
                            properties:
                              source:
                                description: The location of a directory at the source. It matches a path literally, and only at a `/`.
                                type: string
                              target:
                                description: The location of the directory that replaces it at the target.
                                type: string
                            required:
                            - source
                            - target
                            type: object
                          maxItems: 32
                          minItems: 1
                          type: array
                        stagingLocation:
                          description: |-
                            The directory to which the task writes the rewritten files and the file list. It overwrites
                            nothing there except the file list. The default is a new folder in the table's metadata
                            directory.
                          nullable: true
                          type: string
                        startVersion:
                          description: |-
                            The name or location of the last metadata file that the target already has. That version and
                            its files are omitted. By default, the whole table is staged and listed.
                          nullable: true
                          type: string
                      required:
                      - prefixes
                      type: object
                    updateInventory:
                      description: Records the table's current files and their statistics in the Catalog's inventory.
                      nullable: true
                      properties:
                        columnBounds:
                          description: |-
                            If this is true, the task also stores each column's minimum and maximum, which are values
                            from the table's rows. They are never stored for a column whose metrics the table has turned
                            off. The default is false.
                          type: boolean
                        level:
                          description: |-
                            How much detail to record. `File` reads the manifests or the log, which give sizes, row
                            counts, partitions and column statistics. `RowGroup` also reads the footer of each Parquet
                            file in a changed segment, with two requests for each file, and fails if a footer cannot be
                            read. The default is `File`.
                          enum:
                          - File
                          - RowGroup
                          type: string
                      type: object
                    verifyTable:
                      description: Checks that every file that the table references exists and has its recorded size.
                      nullable: true
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: 'name exactly one task; for its defaults write deleteOrphanFiles: {}'
                    rule: '[has(self.deleteOrphanFiles), has(self.expireSnapshots), has(self.resolveCommits), has(self.rewriteTablePath), has(self.copyTable), has(self.verifyTable), has(self.promoteReplica), has(self.demoteTable), has(self.restoreFiles), has(self.enableRowTracking), has(self.updateInventory), has(self.rewriteDataFiles), has(self.rewriteManifests), has(self.checkpointLog), has(self.readReport), has(self.listTrash)].exists_one(set, set)'
                maxItems: 10
                minItems: 1
                type: array
              timeZone:
                description: The IANA time zone of the schedule, such as `Europe/Warsaw`. The default is UTC.
                nullable: true
                type: string
              timeout:
                description: The `timeout` of each run. The default is one hour more than the `window`, or else `2h`.
                nullable: true
                pattern: ^([0-9]+[wdhms])+$
                type: string
              window:
                description: |-
                  How long a round may work, counted from its scheduled time or its request. Its runs then
                  stop at a safe point with the reason `WindowClosed`. It must not be longer than the time
                  between two rounds. By default, there is no window.
                nullable: true
                pattern: ^([0-9]+[wdhms])+$
                type: string
            required:
            - tasks
            type: object
            x-kubernetes-validations:
            - message: 'set tableSelector or tables; to select every Table in the namespace, write tableSelector: {}'
              rule: has(self.tableSelector) || has(self.tables)
          status:
            default:
              observedGeneration: -1
            description: The state of the policy's schedule, and the outcome of its runs.
            nullable: true
            properties:
              activeRuns:
                default: 0
                description: The number of the policy's runs that are unfinished.
                format: int64
                type: integer
              conditions:
                description: The conditions `Ready`, `Degraded`, `Reconciling` and `Stalled`.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failedTablesRound:
                description: The open round for only those Tables whose last run failed. It does not replace `round`.
                nullable: true
                properties:
                  id:
                    description: The round's id, which is part of the name of each of its runs.
                    type: string
                  requested:
                    description: Whether a request started the round. `jitter` does not delay such a round.
                    type: boolean
                  requestedBy:
                    description: The user who made that request, if it names one.
                    nullable: true
                    type: string
                  time:
                    description: The scheduled time, or the time when the operator saw the request.
                    format: date-time
                    type: string
                required:
                - id
                - requested
                - time
                type: object
              failingTables:
                default: 0
                description: The number of selected Tables whose last run failed.
                format: int64
                type: integer
              lastHandledRequestedAt:
                description: The last value of the annotation `lakewarden.io/requestedAt` that the operator acted on.
                nullable: true
                type: string
              lastHandledRequestedFailedAt:
                description: |-
                  The last value of the annotation `lakewarden.io/requestedFailedAt` that the operator acted
                  on.
                nullable: true
                type: string
              lastScheduleTime:
                description: The latest scheduled time that the operator acted on or skipped.
                format: date-time
                nullable: true
                type: string
              lastSuccessTime:
                description: The time when one of the policy's runs last succeeded.
                format: date-time
                nullable: true
                type: string
              namespaces:
                description: The counts of each namespace in which a ClusterMaintenancePolicy selects Tables.
                items:
                  description: A policy's Tables in one namespace.
                  properties:
                    failingTables:
                      default: 0
                      description: The namespace's part of `failingTables`.
                      format: int64
                      type: integer
                    name:
                      default: ''
                      description: The name of the namespace.
                      type: string
                    savings:
                      description: The namespace's part of `savings`.
                      properties:
                        freedBytes:
                          default: 0
                          description: The size of the files that have been deleted permanently.
                          format: int64
                          type: integer
                        mergedFiles:
                          default: 0
                          description: The number of data files that compactions have replaced.
                          format: int64
                          type: integer
                        trashBytes:
                          default: 0
                          description: |-
                            The size of the files that are waiting in the trash. These bytes move to `freedBytes` when
                            the trash is emptied.
                          format: int64
                          type: integer
                      type: object
                    selectedTables:
                      default: 0
                      description: The namespace's part of `selectedTables`.
                      format: int64
                      type: integer
                    staleTables:
                      default: 0
                      description: The namespace's part of `staleTables`.
                      format: int64
                      type: integer
                    waitingTables:
                      default: 0
                      description: The namespace's part of `waitingTables`.
                      format: int64
                      type: integer
                  type: object
                type: array
              nextScheduleTime:
                description: The next scheduled time.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              round:
                description: |-
                  The current round, which is the scheduled time or request for which some Tables may still
                  need a run.
                nullable: true
                properties:
                  id:
                    description: The round's id, which is part of the name of each of its runs.
                    type: string
                  requested:
                    description: Whether a request started the round. `jitter` does not delay such a round.
                    type: boolean
                  requestedBy:
                    description: The user who made that request, if it names one.
                    nullable: true
                    type: string
                  time:
                    description: The scheduled time, or the time when the operator saw the request.
                    format: date-time
                    type: string
                required:
                - id
                - requested
                - time
                type: object
              savings:
                description: What the policy's runs have saved on the Tables that still exist.
                properties:
                  freedBytes:
                    default: 0
                    description: The size of the files that have been deleted permanently.
                    format: int64
                    type: integer
                  mergedFiles:
                    default: 0
                    description: The number of data files that compactions have replaced.
                    format: int64
                    type: integer
                  trashBytes:
                    default: 0
                    description: |-
                      The size of the files that are waiting in the trash. These bytes move to `freedBytes` when
                      the trash is emptied.
                    format: int64
                    type: integer
                type: object
              selectedTables:
                default: 0
                description: The number of Tables that the policy selects.
                format: int64
                type: integer
              staleTables:
                default: 0
                description: The number of selected Tables that have needed a successful run for three scheduled times.
                format: int64
                type: integer
              waitingTables:
                default: 0
                description: The number of selected Tables that still need a run in the current round.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: MaintenancePolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
