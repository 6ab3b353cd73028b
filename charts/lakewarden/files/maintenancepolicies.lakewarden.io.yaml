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
        description: Makes a MaintenanceRun for each Table that it selects, on a schedule or on request.
        properties:
          spec:
            description: Which tasks run on which Tables, and when.
            properties:
              dryRun:
                description: Makes every run a dry run.
                type: boolean
              failedRunsHistoryLimit:
                description: How many failed runs are kept for each table. The default is 1.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
              jitter:
                description: Delays each table's scheduled run by a stable amount up to this.
                nullable: true
                pattern: ^([0-9]+[wdhms])+$
                type: string
              maxConcurrentRuns:
                description: How many of this policy's runs may be unfinished at once. The default is 4.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                nullable: true
                type: integer
              resources:
                description: Each worker's CPU and memory, instead of the Catalog's.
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
              schedule:
                description: A cron schedule, as a CronJob reads it. Without one the policy runs only on request.
                nullable: true
                type: string
              startingDeadlineSeconds:
                description: A tick that the operator finds later than this is skipped. Without it the latest missed tick runs.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              successfulRunsHistoryLimit:
                description: How many successful runs are kept for each table. The default is 3.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
              suspend:
                description: Starts no new run, scheduled or requested. Runs that exist go on.
                type: boolean
              tableSelector:
                description: Selects Tables in this namespace by their labels. To select all of them, write {}.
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
                description: Selects Tables by globs on their identifier (or their location), besides the labels.
                nullable: true
                properties:
                  exclude:
                    description: A table that matches one of these is left out.
                    items:
                      type: string
                    type: array
                  include:
                    description: When set, a table must match one of these, such as sales.*.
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
                description: The tasks of each run, in order. The first failure ends the run.
                items:
                  description: One task. Exactly one field is set.
                  properties:
                    copyTable:
                      description: Copies what a replica lacks, verifies it, and publishes it.
                      nullable: true
                      properties:
                        adoptExistingFiles:
                          description: |-
                            Takes over a target that another tool has seeded with the source's files. Each data file that is already there
                            is compared with the source's, and the copy is refused if one differs.
                          type: boolean
                        allowOutsideTable:
                          description: Lets prune also delete files that were copied to places outside the replica's locations and write paths.
                          type: boolean
                        endVersion:
                          description: The name of the metadata file to copy, or the number of a Delta version. The default is the current one.
                          nullable: true
                          type: string
                        onDiverged:
                          description: |-
                            What to do with a target that someone else has written: Refuse (the default), or Replace its state with the
                            source's. A promoted replica, or a table with another UUID, is never replaced.
                          enum:
                          - Refuse
                          - Replace
                          type: string
                        prefixes:
                          description: Where each path goes. The longest source that matches wins.
                          items:
                            description: Paths under the source go under the target.
                            properties:
                              source:
                                description: A directory of the source. It matches literally, at a /.
                                type: string
                              target:
                                description: The directory that takes its place.
                                type: string
                            required:
                            - source
                            - target
                            type: object
                          maxItems: 32
                          minItems: 1
                          type: array
                        prune:
                          description: Deletes the files that the replica no longer reaches.
                          type: boolean
                        shards:
                          description: On a cluster, how many pods share the data files. The default is 1. One task of a run may have more.
                          format: int32
                          maximum: 100.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        targetCatalogRef:
                          description: The Catalog that holds the replica and its credentials. The default is the Table's own.
                          nullable: true
                          properties:
                            name:
                              description: The object's name, in the same namespace.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        targetIdentifier:
                          description: The replica's name in that catalog. The default is the source's.
                          nullable: true
                          type: string
                        verify:
                          description: |-
                            How new files are checked before they are published: by Size (the default), or by Content too, which reads
                            both copies.
                          enum:
                          - Size
                          - Content
                          type: string
                      required:
                      - prefixes
                      type: object
                    deleteOrphanFiles:
                      description: Deletes old files that no snapshot reaches. For Delta, it is a full VACUUM.
                      nullable: true
                      properties:
                        allowMissingFiles:
                          description: Goes on although files of a current snapshot are missing.
                          type: boolean
                        allowOutsideTable:
                          description: Allows a location outside the table's own, though never inside another table.
                          type: boolean
                        allowShortRetention:
                          description: |-
                            Allows a cutoff under 24 hours old, or inside a Delta table's retention, which can delete the files of a write
                            or a query in progress.
                          type: boolean
                        equalAuthorities:
                          additionalProperties:
                            type: string
                          description: Authorities (buckets or hosts) that name the same store. A key may be a comma-separated list.
                          type: object
                        equalSchemes:
                          additionalProperties:
                            type: string
                          description: Schemes that name the same store. A key may be a comma-separated list. s3a and s3n map to s3 by default.
                          type: object
                        exclude:
                          description: Globs of files and directories to keep, relative to the table's location or the scanned one. * also matches /.
                          items:
                            type: string
                          type: array
                        ignoreTableUuids:
                          description: The UUIDs of dropped tables whose files share the directory and may go.
                          items:
                            type: string
                          type: array
                        keepDefaultRetention:
                          description: |-
                            Keeps at least what the task would keep without olderThan. A run gets this when another policy that selects the
                            table omits olderThan.
                          type: boolean
                        location:
                          description: The directory to scan. The default is the table's location.
                          nullable: true
                          type: string
                        maxConcurrentDeletes:
                          description: How many delete requests may be in flight. One request to S3 holds up to 1,000 files. The default is 8.
                          format: int32
                          maximum: 1024.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        maxDeletePercent:
                          description: |-
                            The run is refused when orphans, metadata apart, exceed 1,000 files and this share of all listed. The default
                            is 50.
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        olderThan:
                          description: |-
                            Only files last modified before this go: an age such as 72h, or an RFC 3339 time. The default is 3d, or
                            a Delta table's own retention.
                          nullable: true
                          type: string
                        prefixMismatchMode:
                          description: |-
                            What to do with a file that matches a live one but for its scheme or authority: Error (the default) refuses
                            the run, Ignore keeps the file, Delete deletes it.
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
                            Orphans are moved to the table's state location, from where restoreFiles can bring them back. By default they
                            stay for 7d, and superseded metadata files and the files that a Delta log has removed are deleted directly. If
                            this is set, those are moved too.
                          nullable: true
                          properties:
                            keepFor:
                              description: |-
                                The first orphan scan or expiry after this time, such as 7d, deletes them permanently. With 0s, they are deleted
                                at once.
                              pattern: ^([0-9]+[wdhms])+$
                              type: string
                          required:
                          - keepFor
                          type: object
                      type: object
                    enableRowTracking:
                      description: Gives each row of a Delta table an id, without rewriting a data file.
                      nullable: true
                      properties:
                        maxFilesPerCommit:
                          description: How many files one commit of the backfill gives ids to. The default is 10000.
                          format: int32
                          maximum: 100000.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                    expireSnapshots:
                      description: Removes old snapshots, and then the files that only they reached.
                      nullable: true
                      properties:
                        allowMissingFiles:
                          description: Expires snapshots although files of a current snapshot are missing, which gives up rolling back to them.
                          type: boolean
                        allowOutsideTable:
                          description: Also deletes expired files outside the table's locations and write paths, such as those imported by add_files.
                          type: boolean
                        allowShortRetention:
                          description: Allows a cutoff under one hour old, which can delete the files of a query in progress.
                          type: boolean
                        ignoreFlinkCheckpoints:
                          description: Stops keeping the history since Flink's commits. Set it once those jobs will never be restored.
                          type: boolean
                        ignoreTableUuids:
                          description: The UUIDs of tables whose metadata files in this table's directory must not stop the expiry.
                          items:
                            type: string
                          type: array
                        keepDefaultRetention:
                          description: |-
                            Keeps at least what the task would keep without olderThan. A run gets this when another policy that selects the
                            table omits olderThan.
                          type: boolean
                        keepStagedSnapshotsFor:
                          description: How long a write-audit-publish snapshot that was never published is kept. The default is 30d.
                          nullable: true
                          pattern: ^([0-9]+[wdhms])+$
                          type: string
                        keepWriterMarkersFor:
                          description: |-
                            How long each streaming writer's latest commit, and every later snapshot on its branch, is kept so that the
                            writer can restart without writing rows twice. The default is 7d.
                          nullable: true
                          pattern: ^([0-9]+[wdhms])+$
                          type: string
                        olderThan:
                          description: |-
                            Snapshots that stopped being current before this may expire: an age such as 7d, or an RFC 3339 time. The
                            default is the table's history.expire.max-snapshot-age-ms, or 5d.
                          nullable: true
                          type: string
                        overrideTableRetention:
                          description: Lets olderThan and retainLast keep less than the table's properties ask for. A branch's own settings still win.
                          type: boolean
                        retainLast:
                          description: |-
                            How many snapshots each branch keeps, however old. The default is the table's
                            history.expire.min-snapshots-to-keep, or 1.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        trash:
                          description: |-
                            Moves the expired files, and a copy of the earlier metadata file, to the table's state location, from where
                            restoreFiles can bring them back. By default they are deleted at once.
                          nullable: true
                          properties:
                            keepFor:
                              description: |-
                                The first orphan scan or expiry after this time, such as 7d, deletes them permanently. With 0s, they are deleted
                                at once.
                              pattern: ^([0-9]+[wdhms])+$
                              type: string
                          required:
                          - keepFor
                          type: object
                      type: object
                    promoteReplica:
                      description: Makes a replica a table of its own.
                      nullable: true
                      properties:
                        identifier:
                          description: The name to register the replica under, if the catalog lacks it. The default is the one it was copied to.
                          nullable: true
                          type: string
                      type: object
                    resolveCommits:
                      description: Settles commits whose state is unknown. The operator starts this by itself.
                      nullable: true
                      properties:
                        abandon:
                          description: 'The ids of commits to write off if they are still unknown: a last resort, since they then block nothing.'
                          items:
                            type: string
                          type: array
                      type: object
                    restoreFiles:
                      description: Brings files back from the trash. It never overwrites.
                      nullable: true
                      properties:
                        trashLocation:
                          description: |-
                            One run's trash, as its result names it. Without it, whatever the table reaches and lacks comes back, from any
                            of its trashes.
                          nullable: true
                          type: string
                      type: object
                    rewriteTablePath:
                      description: Stages the metadata for other prefixes, and lists the files to copy there.
                      nullable: true
                      properties:
                        endVersion:
                          description: The name of the last metadata file to rewrite. The default is the current one.
                          nullable: true
                          type: string
                        prefixes:
                          description: Where each path goes. The longest source that matches wins.
                          items:
                            description: Paths under the source go under the target.
                            properties:
                              source:
                                description: A directory of the source. It matches literally, at a /.
                                type: string
                              target:
                                description: The directory that takes its place.
                                type: string
                            required:
                            - source
                            - target
                            type: object
                          maxItems: 32
                          minItems: 1
                          type: array
                        stagingLocation:
                          description: Where the rewritten files and the file list go. The default is a new folder in the metadata directory.
                          nullable: true
                          type: string
                        startVersion:
                          description: The name of the last metadata file that the target already has. Without it, the whole table is listed.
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
                            Also stores each column's minimum and maximum, which are values from the table's rows. They are never stored
                            for a column whose metrics the table has turned off.
                          type: boolean
                        level:
                          description: How deep to record. The default is File; RowGroup also reads the footer of each Parquet file.
                          enum:
                          - File
                          - RowGroup
                          type: string
                      type: object
                    verifyTable:
                      description: Checks that everything the table reaches is there at its recorded size.
                      nullable: true
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: 'name exactly one task; for its defaults write deleteOrphanFiles: {}'
                    rule: '[has(self.deleteOrphanFiles), has(self.expireSnapshots), has(self.resolveCommits), has(self.rewriteTablePath), has(self.copyTable), has(self.verifyTable), has(self.promoteReplica), has(self.restoreFiles), has(self.enableRowTracking), has(self.updateInventory)].exists_one(set, set)'
                maxItems: 10
                minItems: 1
                type: array
              timeZone:
                description: The schedule's IANA time zone, such as Europe/Warsaw. The default is UTC.
                nullable: true
                type: string
              timeout:
                description: How long each run may take, a pod that never starts included. The default is 2h.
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
            description: What the policy has started, and how that went.
            nullable: true
            properties:
              activeRuns:
                default: 0
                description: How many of the policy's runs are unfinished.
                format: int64
                type: integer
              conditions:
                description: Ready, Degraded, Reconciling and Stalled.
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
              failingTables:
                default: 0
                description: How many of them failed their last run.
                format: int64
                type: integer
              lastHandledRequestedAt:
                description: The value of the annotation lakewarden.io/requestedAt that was acted on last.
                nullable: true
                type: string
              lastScheduleTime:
                description: The latest tick that was acted on or skipped.
                format: date-time
                nullable: true
                type: string
              lastSuccessTime:
                description: When one of the policy's runs last succeeded.
                format: date-time
                nullable: true
                type: string
              nextScheduleTime:
                description: The next tick.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              round:
                description: The tick or request for which some Tables may still lack a run.
                nullable: true
                properties:
                  id:
                    description: Part of each run's name.
                    type: string
                  requested:
                    description: Whether a request began it. Jitter does not delay a request.
                    type: boolean
                  time:
                    description: The tick, or when the request was seen.
                    format: date-time
                    type: string
                required:
                - id
                - requested
                - time
                type: object
              selectedTables:
                default: 0
                description: How many Tables the policy selects.
                format: int64
                type: integer
              staleTables:
                default: 0
                description: How many selected Tables have gone three ticks of the schedule without a run that succeeded.
                format: int64
                type: integer
              waitingTables:
                default: 0
                description: How many selected Tables are still to get their run in the open round.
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
