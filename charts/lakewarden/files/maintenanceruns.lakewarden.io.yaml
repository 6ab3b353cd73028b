---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenanceruns.lakewarden.io
spec:
  group: lakewarden.io
  names:
    categories:
    - lakewarden
    kind: MaintenanceRun
    plural: maintenanceruns
    shortNames:
    - lwrun
    singular: maintenancerun
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.tableRef.name
      name: Table
      type: string
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].status
      name: Succeeded
      type: string
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].reason
      name: Reason
      type: string
    - jsonPath: .spec.dryRun
      name: Dry Run
      type: boolean
    - jsonPath: .status.completionTime
      name: Completed
      type: date
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One run of tasks on one Table, made by a policy or by hand. Deleting it cancels it.
        properties:
          spec:
            description: What to do, and to which table. It cannot be changed.
            properties:
              dryRun:
                description: Reports what would happen, and writes nothing but that report.
                type: boolean
              resources:
                description: The worker's CPU and memory, instead of the Catalog's.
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
              tableRef:
                description: The Table to work on.
                properties:
                  name:
                    description: The object's name, in the same namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              tasks:
                description: The tasks, in order. The first failure ends the run.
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
              timeout:
                description: How long the run may take, a pod that never starts included. The default is 2h.
                nullable: true
                pattern: ^([0-9]+[wdhms])+$
                type: string
            required:
            - tableRef
            - tasks
            type: object
            x-kubernetes-validations:
            - message: a run's spec is immutable; create a new run instead
              rule: self == oldSelf
          status:
            default:
              observedGeneration: -1
            description: How far the run has come, and what it did.
            nullable: true
            properties:
              completionTime:
                description: When the run ended.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: Succeeded, Committed, Reconciling and Stalled.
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
              jobName:
                description: The run's Job, once it exists. It is never made a second time.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              sharding:
                description: Set once a copy with shards has been planned.
                nullable: true
                properties:
                  completedShards:
                    description: How many shards are done.
                    format: int32
                    type: integer
                  handover:
                    description: What the plan's Job reported, for the operator's own use.
                    type: string
                  stage:
                    description: 'The Job that follows the plan''s: Copy, and then Publish.'
                    enum:
                    - Copy
                    - Publish
                    type: string
                required:
                - completedShards
                - handover
                - stage
                type: object
              startTime:
                description: When the run got its turn on the Table. The timeout counts from here.
                format: date-time
                nullable: true
                type: string
              tasks:
                description: The result of each task that got past its checks, in order.
                items:
                  description: What one task did. Exactly one field is set.
                  properties:
                    copyTable:
                      description: The result of copyTable.
                      nullable: true
                      properties:
                        copiedBytes:
                          default: 0
                          description: The size of those files.
                          format: int64
                          type: integer
                        copiedFiles:
                          default: 0
                          description: Files that were copied or rewritten to the target.
                          format: int64
                          type: integer
                        keptByReason:
                          additionalProperties:
                            description: The files that a task kept for one reason.
                            properties:
                              bytes:
                                default: 0
                                description: Their total size.
                                format: int64
                                type: integer
                              files:
                                default: 0
                                description: The number of files.
                                format: int64
                                type: integer
                            type: object
                          description: The files that prune kept and their size, by the reason for keeping them.
                          type: object
                        metadataLocation:
                          description: The replica's metadata file, once it holds the version that was copied.
                          nullable: true
                          type: string
                        prunedFiles:
                          default: 0
                          description: Files that prune deleted.
                          format: int64
                          type: integer
                        reportLocation:
                          description: The JSON-lines report of prune.
                          nullable: true
                          type: string
                        sourceUpdateTime:
                          description: When the source committed that version.
                          format: date-time
                          nullable: true
                          type: string
                        sourceVersion:
                          description: The name of the source's metadata file, or the number of its Delta version, that was copied.
                          nullable: true
                          type: string
                        timeTravelWarning:
                          description: Set if time travel by timestamp in a Delta replica can give other rows than in the source. It names the remedy.
                          nullable: true
                          type: string
                        version:
                          description: A Delta replica's version, once it holds the one that was copied.
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                    deleteOrphanFiles:
                      description: The result of deleteOrphanFiles.
                      nullable: true
                      properties:
                        changeDataFiles:
                          description: In a Delta table, those of them that hold change data. The change feed of their versions goes with them.
                          format: int64
                          nullable: true
                          type: integer
                        deletedBytes:
                          default: 0
                          description: The size of the deleted files.
                          format: int64
                          type: integer
                        deletedFiles:
                          default: 0
                          description: Orphans that the store confirmed as deleted, or that went to the trash.
                          format: int64
                          type: integer
                        emptiedFiles:
                          default: 0
                          description: Files that had been in the trash long enough and were deleted for good, or in a dry run would be.
                          format: int64
                          type: integer
                        failedFiles:
                          default: 0
                          description: Orphans whose deletion failed.
                          format: int64
                          type: integer
                        keptByReason:
                          additionalProperties:
                            description: The files that a task kept for one reason.
                            properties:
                              bytes:
                                default: 0
                                description: Their total size.
                                format: int64
                                type: integer
                              files:
                                default: 0
                                description: The number of files.
                                format: int64
                                type: integer
                            type: object
                          description: The kept files and their size, by the reason for keeping them.
                          type: object
                        keptFiles:
                          default: 0
                          description: Unreachable files that were kept. The report says why.
                          format: int64
                          type: integer
                        listedFiles:
                          default: 0
                          description: Files in the scan, hidden ones apart.
                          format: int64
                          type: integer
                        orphanBytes:
                          default: 0
                          description: The size of those files.
                          format: int64
                          type: integer
                        orphanFiles:
                          default: 0
                          description: Files that are unreachable, old enough and protected by nothing.
                          format: int64
                          type: integer
                        reportLocation:
                          description: The JSON-lines report, which has a line for each unreachable file.
                          nullable: true
                          type: string
                        skipped:
                          description: Why the task did not apply to this table.
                          nullable: true
                          type: string
                        trashDueTime:
                          description: The first orphan scan or expiry after this time deletes those files permanently.
                          format: date-time
                          nullable: true
                          type: string
                        trashLocation:
                          description: Where this run put its orphans, as restoreFiles takes it.
                          nullable: true
                          type: string
                        trashReportLocation:
                          description: The report of emptying the trash, if some was due.
                          nullable: true
                          type: string
                        trashedBytes:
                          description: The size of those files. This space is not freed until the trash is emptied.
                          format: int64
                          type: integer
                        trashedFiles:
                          description: The deleted files that were moved to the trash.
                          format: int64
                          type: integer
                      type: object
                    enableRowTracking:
                      description: The result of enableRowTracking.
                      nullable: true
                      properties:
                        backfilledFiles:
                          default: 0
                          description: Files that were given ids.
                          format: int64
                          type: integer
                        protocol:
                          description: The protocol that the table moved to, if it had to. Writers that do not know all of it are locked out.
                          nullable: true
                          type: string
                        rowIdHighWaterMark:
                          default: 0
                          description: The highest id that the table has given, or -1 if it has given none.
                          format: int64
                          type: integer
                        skipped:
                          description: Why the task did not apply to this table.
                          nullable: true
                          type: string
                        version:
                          description: The table's version, once row tracking is enabled in it.
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                    expireSnapshots:
                      description: The result of expireSnapshots.
                      nullable: true
                      properties:
                        deletedBytes:
                          default: 0
                          description: The size of the deleted files.
                          format: int64
                          type: integer
                        deletedFiles:
                          default: 0
                          description: Files that the store confirmed as deleted.
                          format: int64
                          type: integer
                        emptiedFiles:
                          description: Files that had been in the trash long enough and were deleted permanently, or in a dry run would be.
                          format: int64
                          type: integer
                        expiredBytes:
                          default: 0
                          description: The size of those files, as the table recorded it.
                          format: int64
                          type: integer
                        expiredFiles:
                          default: 0
                          description: Files that only the expired snapshots referenced, less those that were kept.
                          format: int64
                          type: integer
                        expiredSnapshots:
                          default: 0
                          description: Snapshots that were removed from the table.
                          format: int64
                          type: integer
                        failedFiles:
                          default: 0
                          description: Files whose deletion failed.
                          format: int64
                          type: integer
                        keptByReason:
                          additionalProperties:
                            description: The files that a task kept for one reason.
                            properties:
                              bytes:
                                default: 0
                                description: Their total size.
                                format: int64
                                type: integer
                              files:
                                default: 0
                                description: The number of files.
                                format: int64
                                type: integer
                            type: object
                          description: The kept files and their size, by the reason for keeping them.
                          type: object
                        keptFiles:
                          default: 0
                          description: Unreachable files that were kept. The report says why.
                          format: int64
                          type: integer
                        removedRefs:
                          default: 0
                          description: Branches and tags that were past their age.
                          format: int64
                          type: integer
                        reportLocation:
                          description: The JSON-lines report, which names the snapshots and has a line for each file.
                          nullable: true
                          type: string
                        retentionExtendedBy:
                          description: The table properties and branch settings that keep more than olderThan or retainLast asks for.
                          items:
                            type: string
                          type: array
                        skipped:
                          description: Why the task did not apply to this table.
                          nullable: true
                          type: string
                        snapshotsKeptForPublishing:
                          description: Snapshots that were due, but that are staged for write-audit-publish or are needed to publish one that is.
                          format: int64
                          type: integer
                        snapshotsKeptForWriters:
                          description: Snapshots that were due, but that a streaming writer needs to find its latest commit.
                          format: int64
                          type: integer
                        trashDueTime:
                          description: The first orphan scan or expiry after this time deletes those files permanently.
                          format: date-time
                          nullable: true
                          type: string
                        trashLocation:
                          description: Where this run put the expired files and the earlier metadata file, as restoreFiles takes it.
                          nullable: true
                          type: string
                        trashReportLocation:
                          description: The report of emptying the trash, if some was due.
                          nullable: true
                          type: string
                        trashedBytes:
                          description: The size of those files. This space is not freed until the trash is emptied.
                          format: int64
                          type: integer
                        trashedFiles:
                          description: The deleted files that were moved to the trash.
                          format: int64
                          type: integer
                        unreadableManifests:
                          description: |-
                            Manifest lists and manifests of the expired snapshots that were missing or damaged. The files that only they
                            named are left to the orphan scan.
                          format: int64
                          type: integer
                      type: object
                    promoteReplica:
                      description: The result of promoteReplica.
                      nullable: true
                      properties:
                        checkedFiles:
                          default: 0
                          description: Files that were verified.
                          format: int64
                          type: integer
                        metadataLocation:
                          description: The table's current metadata file.
                          nullable: true
                          type: string
                        registered:
                          default: false
                          description: Whether the catalog lacked the table until now.
                          type: boolean
                        version:
                          description: A Delta table's current version.
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                    resolveCommits:
                      description: The result of resolveCommits.
                      nullable: true
                      properties:
                        abandoned:
                          default: 0
                          description: Commits that were written off.
                          format: int64
                          type: integer
                        failed:
                          default: 0
                          description: Commits that did not land, and never will.
                          format: int64
                          type: integer
                        succeeded:
                          default: 0
                          description: Commits that landed.
                          format: int64
                          type: integer
                        unknown:
                          default: 0
                          description: Commits that are still unknown.
                          format: int64
                          type: integer
                      type: object
                    restoreFiles:
                      description: The result of restoreFiles.
                      nullable: true
                      properties:
                        failedFiles:
                          default: 0
                          description: Files that could not be copied back.
                          format: int64
                          type: integer
                        missingFiles:
                          default: 0
                          description: Files that are wanted, and are neither in their place nor in the trash.
                          format: int64
                          type: integer
                        presentFiles:
                          default: 0
                          description: Files of the named trash whose place was taken. What is there stays as it is.
                          format: int64
                          type: integer
                        restoredBytes:
                          default: 0
                          description: The size of those files.
                          format: int64
                          type: integer
                        restoredFiles:
                          default: 0
                          description: Files that came back, or in a dry run would.
                          format: int64
                          type: integer
                      type: object
                    rewriteTablePath:
                      description: The result of rewriteTablePath.
                      nullable: true
                      properties:
                        fileListLocation:
                          description: The CSV file with a source,target line for each file to copy.
                          nullable: true
                          type: string
                        latestVersion:
                          description: The name of the metadata file to register once the list has been copied, and the next run's startVersion.
                          nullable: true
                          type: string
                        listedFiles:
                          default: 0
                          description: The lines of that list.
                          format: int64
                          type: integer
                        skipped:
                          description: Why the task did not apply to this table.
                          nullable: true
                          type: string
                        stagedFiles:
                          default: 0
                          description: Those of them that are rewritten files.
                          format: int64
                          type: integer
                        stagingLocation:
                          description: Where the rewritten files are.
                          nullable: true
                          type: string
                      type: object
                    updateInventory:
                      description: The result of updateInventory.
                      nullable: true
                      properties:
                        deletedUnits:
                          default: 0
                          description: The units of the segments that the table no longer has.
                          format: int64
                          type: integer
                        overwrittenUnits:
                          default: 0
                          description: 'The units written: the table''s own, and all those of its new and changed segments.'
                          format: int64
                          type: integer
                      type: object
                    verifyTable:
                      description: The result of verifyTable.
                      nullable: true
                      properties:
                        checkedFiles:
                          default: 0
                          description: Files that the table reaches, its older metadata files apart.
                          format: int64
                          type: integer
                        missingFiles:
                          default: 0
                          description: Those that are not in the store.
                          format: int64
                          type: integer
                        wrongSizeFiles:
                          default: 0
                          description: Those whose size is not the recorded one, or that are cut short.
                          format: int64
                          type: integer
                      type: object
                  type: object
                type: array
            type: object
        required:
        - spec
        title: MaintenanceRun
        type: object
    served: true
    storage: true
    subresources:
      status: {}
