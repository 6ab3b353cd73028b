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
    - jsonPath: .spec.cause.trigger
      name: Trigger
      priority: 1
      type: string
    - jsonPath: .spec.cause.user
      name: User
      priority: 1
      type: string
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
        description: A MaintenanceRun executes a list of tasks once, on one Table. Its spec cannot be changed, and deleting the run cancels it.
        properties:
          spec:
            description: The tasks to run, and the table to run them on. The spec cannot be changed.
            properties:
              cause:
                description: What caused the run. The operator and the kubectl plugin set it, and each report repeats it.
                nullable: true
                properties:
                  policy:
                    description: The policy whose tasks the run has. A cluster policy is written as `clusterpolicy/NAME`.
                    nullable: true
                    type: string
                  trigger:
                    description: |-
                      `Schedule` stands for a policy's schedule, `Request` for a request to a policy or a command
                      of the kubectl plugin, and `UnknownCommit` for a commit that the operator has to resolve.
                    enum:
                    - Schedule
                    - Request
                    - UnknownCommit
                    type: string
                  user:
                    description: The user who made the request with the kubectl plugin.
                    nullable: true
                    type: string
                required:
                - trigger
                type: object
              dryRun:
                description: |-
                  If this is true, the run only reports what it would do. It changes nothing, and writes
                  nothing into the table's directory. The default is false.
                type: boolean
              resources:
                description: The CPU and memory of the worker. This replaces the Catalog's `worker.resources`.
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
                description: The Table on which the tasks run.
                properties:
                  name:
                    description: The name of the object, which must be in the same namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              tasks:
                description: |-
                  The tasks to execute, in order. Each entry names exactly one task. The first task that fails
                  ends the run.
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
              timeout:
                description: |-
                  How long the run may take, counted from `status.startTime`. This includes the time that it
                  waits for a pod that does not start. Before it starts, the run waits up to this long for a
                  missing Table or Catalog, or for a survey. The default is `2h`.
                nullable: true
                pattern: ^([0-9]+[wdhms])+$
                type: string
              ttlSecondsAfterFinished:
                description: |-
                  If this is set, the operator deletes the run this many seconds after it has ended, but not
                  while its commit is unknown or it is the latest copy to a replica. By default, a run that you
                  create stays until you delete it.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
              windowEnd:
                description: |-
                  The time at which the tasks stop at a safe point, and the run ends with `WindowClosed`. A
                  policy sets it from its `window`.
                format: date-time
                nullable: true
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
            description: The run's progress and its results.
            nullable: true
            properties:
              completionTime:
                description: The time when the run ended.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: The conditions `Succeeded`, `Committed`, `Reconciling` and `Stalled`.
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
                description: |-
                  The name of the run's Job, once it exists. The operator never creates that Job a second
                  time.
                nullable: true
                type: string
              nextDueTime:
                description: The earliest `nextDueTime` of the tasks of a successful run. It is at most 30 days ahead.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              recorded:
                description: |-
                  Whether the Table's status has recorded this run of a policy, and its Jobs have ended. The
                  operator then keeps only a summary of the run in memory.
                type: boolean
              retryable:
                description: Whether the run failed for a cause that may pass, so that a policy's `retries` apply.
                type: boolean
              sharding:
                description: The progress of a task that has `shards`. It is set once that task has been planned.
                nullable: true
                properties:
                  completedShards:
                    description: The number of shards that have finished.
                    format: int32
                    type: integer
                  handover:
                    description: The result of the plan Job. It is for the operator's internal use.
                    type: string
                  stage:
                    description: The current stage after planning, which is `Copy` and then `Publish`.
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
                description: The time when the run left the queue. The timeout counts from this time.
                format: date-time
                nullable: true
                type: string
              tasks:
                description: The result of each task that passed its safety checks, in order.
                items:
                  description: What one task did. Exactly one field is set.
                  properties:
                    checkpointLog:
                      description: The result of `checkpointLog`.
                      nullable: true
                      properties:
                        checkpointVersion:
                          description: The version of the checkpoint that was written, if one was due.
                          format: int64
                          nullable: true
                          type: integer
                        deletedBytes:
                          default: 0
                          description: The total size of the log files that were deleted.
                          format: int64
                          type: integer
                        deletedFiles:
                          default: 0
                          description: The number of log files that were deleted. It is zero in a dry run.
                          format: int64
                          type: integer
                        expiredFiles:
                          default: 0
                          description: The number of log files that no version within the log retention needs.
                          format: int64
                          type: integer
                        failedFiles:
                          default: 0
                          description: The number of log files that could not be deleted.
                          format: int64
                          type: integer
                        keptFiles:
                          default: 0
                          description: The number of expired log files that were kept. The report gives the reasons.
                          format: int64
                          type: integer
                        nextDueTime:
                          description: The time when more log files expire. It is at most 30 days ahead.
                          format: date-time
                          nullable: true
                          type: string
                        reportLocation:
                          description: |-
                            The location of the report, which lists each expired file. There is none if no file has
                            expired.
                          nullable: true
                          type: string
                        skipped:
                          description: The reason why the task was skipped, if it was.
                          nullable: true
                          type: string
                      type: object
                    copyTable:
                      description: The result of `copyTable`.
                      nullable: true
                      properties:
                        copiedBytes:
                          default: 0
                          description: The total size of the copied files.
                          format: int64
                          type: integer
                        copiedFiles:
                          default: 0
                          description: The number of files that were copied or rewritten to the target.
                          format: int64
                          type: integer
                        discarded:
                          description: |-
                            The latest ten commits of a demoted table that the copy discarded. The log names all of
                            them.
                          items:
                            type: string
                          type: array
                        discardedCommits:
                          description: The number of commits of a demoted table that the copy discarded.
                          format: int64
                          type: integer
                        keptByReason:
                          additionalProperties:
                            description: The files that a task kept for one reason.
                            properties:
                              bytes:
                                default: 0
                                description: The total size of the files that were kept for this reason.
                                format: int64
                                type: integer
                              files:
                                default: 0
                                description: The number of files that were kept for this reason.
                                format: int64
                                type: integer
                            type: object
                          description: The number and size of the files that `prune` kept, for each reason.
                          type: object
                        metadataLocation:
                          description: The metadata file of an Iceberg replica, once the replica holds the copied version.
                          nullable: true
                          type: string
                        prunedFiles:
                          default: 0
                          description: The number of files that `prune` deleted.
                          format: int64
                          type: integer
                        renamedFrom:
                          description: The replica's previous identifier, if the copy has renamed it to follow its source.
                          nullable: true
                          type: string
                        reportLocation:
                          description: The location of the report that `prune` wrote.
                          nullable: true
                          type: string
                        sourceUpdateTime:
                          description: The time when the source committed the copied version.
                          format: date-time
                          nullable: true
                          type: string
                        sourceUpdateTimeMs:
                          description: The same time in milliseconds since the Unix epoch.
                          format: int64
                          nullable: true
                          type: integer
                        sourceVersion:
                          description: |-
                            The source version that was copied, as the name of a metadata file or the number of a Delta
                            version.
                          nullable: true
                          type: string
                        timeTravelWarning:
                          description: |-
                            This is set if time travel by timestamp in a Delta replica can return different rows than in
                            the source. The text gives the remedy.
                          nullable: true
                          type: string
                        version:
                          description: The version of a Delta replica, once the replica holds the copied version.
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                    deleteOrphanFiles:
                      description: The result of `deleteOrphanFiles`.
                      nullable: true
                      properties:
                        changeDataFiles:
                          description: |-
                            The number of files among `orphanFiles` that hold the change data of a Delta table. Deleting
                            them removes the change feed of their versions.
                          format: int64
                          nullable: true
                          type: integer
                        deletedBytes:
                          default: 0
                          description: The total size of the files that were deleted or moved to the trash.
                          format: int64
                          type: integer
                        deletedFiles:
                          default: 0
                          description: The number of files that were deleted or moved to the trash.
                          format: int64
                          type: integer
                        emptiedBytes:
                          description: |-
                            The total size of the `emptiedFiles`, without the copies of metadata files that an expiry
                            made.
                          format: int64
                          type: integer
                        emptiedFiles:
                          default: 0
                          description: |-
                            The number of files from earlier runs that were permanently deleted from the trash, or that
                            would be if this were not a dry run.
                          format: int64
                          type: integer
                        failedFiles:
                          default: 0
                          description: The number of files that could not be deleted.
                          format: int64
                          type: integer
                        keptByReason:
                          additionalProperties:
                            description: The files that a task kept for one reason.
                            properties:
                              bytes:
                                default: 0
                                description: The total size of the files that were kept for this reason.
                                format: int64
                                type: integer
                              files:
                                default: 0
                                description: The number of files that were kept for this reason.
                                format: int64
                                type: integer
                            type: object
                          description: The number and size of the kept files, for each reason.
                          type: object
                        keptFiles:
                          default: 0
                          description: The number of unreferenced files that were kept. The report gives the reason for each.
                          format: int64
                          type: integer
                        listedFiles:
                          default: 0
                          description: The number of files that the scan listed, not counting hidden files.
                          format: int64
                          type: integer
                        nextDueTime:
                          description: |-
                            The time when a kept file, a file that a Delta log has removed, or a file in the trash
                            comes due. It is at most 30 days ahead.
                          format: date-time
                          nullable: true
                          type: string
                        orphanBytes:
                          default: 0
                          description: The total size of the files to delete.
                          format: int64
                          type: integer
                        orphanFiles:
                          default: 0
                          description: |-
                            The number of files to delete. These are unreferenced, older than the cutoff, and not kept
                            for any other reason.
                          format: int64
                          type: integer
                        reportLocation:
                          description: The location of the report, which has a line for each unreferenced file.
                          nullable: true
                          type: string
                        skipped:
                          description: The reason why the task was skipped, if it was.
                          nullable: true
                          type: string
                        trashDueTime:
                          description: |-
                            The time when the trashed files are due. The first orphan scan or expiry after this time
                            deletes them permanently.
                          format: date-time
                          nullable: true
                          type: string
                        trashLocation:
                          description: The trash folder that holds this run's files. `restoreFiles` takes this value.
                          nullable: true
                          type: string
                        trashReportLocation:
                          description: The location of the report on emptying the trash, if any files in it were due.
                          nullable: true
                          type: string
                        trashedBytes:
                          description: |-
                            The total size of the files that were moved to the trash. This space is not freed until the
                            trash is emptied.
                          format: int64
                          type: integer
                        trashedFiles:
                          description: The number of files among `deletedFiles` that were moved to the trash.
                          format: int64
                          type: integer
                      type: object
                    demoteTable:
                      description: The result of `demoteTable`.
                      nullable: true
                      properties:
                        metadataLocation:
                          description: The metadata file of an Iceberg table at the time of the demotion.
                          nullable: true
                          type: string
                        version:
                          description: The version of a Delta table at the time of the demotion.
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                    enableRowTracking:
                      description: The result of `enableRowTracking`.
                      nullable: true
                      properties:
                        backfilledFiles:
                          default: 0
                          description: The number of files that were given ids.
                          format: int64
                          type: integer
                        protocol:
                          description: |-
                            The protocol to which the table was upgraded, if it had to be. A writer that does not
                            support all of it can no longer write to the table.
                          nullable: true
                          type: string
                        rowIdHighWaterMark:
                          default: 0
                          description: The highest id that the table has assigned, or -1 if it has assigned none.
                          format: int64
                          type: integer
                        skipped:
                          description: The reason why the task was skipped, if it was.
                          nullable: true
                          type: string
                        version:
                          description: The table's version, once row tracking is enabled.
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                    expireSnapshots:
                      description: The result of `expireSnapshots`.
                      nullable: true
                      properties:
                        deletedBytes:
                          default: 0
                          description: The total size of the files that were deleted or moved to the trash.
                          format: int64
                          type: integer
                        deletedFiles:
                          default: 0
                          description: The number of files that were deleted or moved to the trash.
                          format: int64
                          type: integer
                        emptiedBytes:
                          description: |-
                            The total size of the `emptiedFiles`, without the copies of metadata files that an expiry
                            made.
                          format: int64
                          type: integer
                        emptiedFiles:
                          description: |-
                            The number of files from earlier runs that were permanently deleted from the trash, or that
                            would be if this were not a dry run.
                          format: int64
                          type: integer
                        expiredBytes:
                          default: 0
                          description: The total size of the files to delete, as the table recorded it.
                          format: int64
                          type: integer
                        expiredFiles:
                          default: 0
                          description: |-
                            The number of files to delete. These are the files that only the expired snapshots
                            referenced, except for the kept files.
                          format: int64
                          type: integer
                        expiredSnapshots:
                          default: 0
                          description: The number of snapshots that were removed from the table.
                          format: int64
                          type: integer
                        failedFiles:
                          default: 0
                          description: The number of files that could not be deleted.
                          format: int64
                          type: integer
                        keptByReason:
                          additionalProperties:
                            description: The files that a task kept for one reason.
                            properties:
                              bytes:
                                default: 0
                                description: The total size of the files that were kept for this reason.
                                format: int64
                                type: integer
                              files:
                                default: 0
                                description: The number of files that were kept for this reason.
                                format: int64
                                type: integer
                            type: object
                          description: The number and size of the kept files, for each reason.
                          type: object
                        keptFiles:
                          default: 0
                          description: |-
                            The number of files that the table no longer references, but that were kept. The report
                            gives the reason for each.
                          format: int64
                          type: integer
                        nextDueTime:
                          description: |-
                            The time when another snapshot, ref or file in the trash comes due. It is at most 30 days
                            ahead.
                          format: date-time
                          nullable: true
                          type: string
                        removedRefs:
                          default: 0
                          description: The number of branches and tags that were removed because they exceeded their maximum age.
                          format: int64
                          type: integer
                        reportLocation:
                          description: The location of the report, which names the expired snapshots and has a line for each file.
                          nullable: true
                          type: string
                        retentionExtendedBy:
                          description: |-
                            The table properties and branch settings that keep more than `olderThan` or `retainLast`
                            asks for.
                          items:
                            type: string
                          type: array
                        skipped:
                          description: The reason why the task was skipped, if it was.
                          nullable: true
                          type: string
                        snapshotsKeptForPublishing:
                          description: |-
                            The number of snapshots that were old enough to expire, but that are staged for
                            write-audit-publish or are needed to publish a staged snapshot.
                          format: int64
                          type: integer
                        snapshotsKeptForWriters:
                          description: |-
                            The number of snapshots that were old enough to expire, but that a streaming writer needs to
                            find its latest commit.
                          format: int64
                          type: integer
                        trashDueTime:
                          description: |-
                            The time when the trashed files are due. The first orphan scan or expiry after this time
                            deletes them permanently.
                          format: date-time
                          nullable: true
                          type: string
                        trashLocation:
                          description: |-
                            The trash folder that holds this run's expired files and the earlier metadata file.
                            `restoreFiles` takes this value.
                          nullable: true
                          type: string
                        trashReportLocation:
                          description: The location of the report on emptying the trash, if any files in it were due.
                          nullable: true
                          type: string
                        trashedBytes:
                          description: |-
                            The total size of the files that were moved to the trash. This space is not freed until the
                            trash is emptied.
                          format: int64
                          type: integer
                        trashedFiles:
                          description: The number of files among `deletedFiles` that were moved to the trash.
                          format: int64
                          type: integer
                        unreadableManifests:
                          description: |-
                            The number of manifest lists and manifests of the expired snapshots that were missing or
                            damaged.
                          format: int64
                          type: integer
                      type: object
                    listTrash:
                      description: The result of `listTrash`.
                      nullable: true
                      properties:
                        folders:
                          default: 0
                          description: The number of folders in the trash. Each task of a run has its own.
                          format: int64
                          type: integer
                        trashedBytes:
                          default: 0
                          description: The total size of the files that can be restored.
                          format: int64
                          type: integer
                        trashedFiles:
                          default: 0
                          description: The number of files that can be restored. A file counts once for each folder that has it.
                          format: int64
                          type: integer
                      type: object
                    promoteReplica:
                      description: The result of `promoteReplica`.
                      nullable: true
                      properties:
                        checkedFiles:
                          default: 0
                          description: The number of files that were verified.
                          format: int64
                          type: integer
                        metadataLocation:
                          description: The current metadata file of an Iceberg table.
                          nullable: true
                          type: string
                        registered:
                          default: false
                          description: Whether the catalog had no entry for the table, so that the task had to register it.
                          type: boolean
                        sourceUpdateTime:
                          description: The time of the last source commit that the replica held when it was promoted.
                          format: date-time
                          nullable: true
                          type: string
                        version:
                          description: The current version of a Delta table.
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                    readReport:
                      description: The result of `readReport`.
                      nullable: true
                      properties:
                        matchingFiles:
                          default: 0
                          description: The number of files in the reports that match the filters.
                          format: int64
                          type: integer
                        reports:
                          default: 0
                          description: The number of reports that the run has written.
                          format: int64
                          type: integer
                      type: object
                    resolveCommits:
                      description: The result of `resolveCommits`.
                      nullable: true
                      properties:
                        abandoned:
                          default: 0
                          description: The number of commits that were abandoned.
                          format: int64
                          type: integer
                        failed:
                          default: 0
                          description: The number of commits that were not applied, and never will be.
                          format: int64
                          type: integer
                        releasedLocks:
                          description: The number of locks in a Hive Metastore that dead workers had left, and that were released.
                          format: int64
                          nullable: true
                          type: integer
                        succeeded:
                          default: 0
                          description: The number of commits that were applied.
                          format: int64
                          type: integer
                        unknown:
                          default: 0
                          description: The number of commits whose outcome is still unknown.
                          format: int64
                          type: integer
                      type: object
                    restoreFiles:
                      description: The result of `restoreFiles`.
                      nullable: true
                      properties:
                        earlierMetadataLocation:
                          description: |-
                            If the trash is that of an expiry, the metadata file from before that expiry. Register it as
                            a second table to read the expired snapshots. With several expiries, it is the earliest one's.
                          nullable: true
                          type: string
                        failedFiles:
                          default: 0
                          description: The number of files that could not be copied back.
                          format: int64
                          type: integer
                        missingFiles:
                          default: 0
                          description: |-
                            The number of files that should be restored, but that are neither at their path nor in the
                            trash.
                          format: int64
                          type: integer
                        presentFiles:
                          default: 0
                          description: |-
                            The number of files in the trash that were not restored, because a file already exists
                            at their original path.
                          format: int64
                          type: integer
                        restoredBytes:
                          default: 0
                          description: The total size of the restored files.
                          format: int64
                          type: integer
                        restoredFiles:
                          default: 0
                          description: The number of files that were restored, or that would be if this were not a dry run.
                          format: int64
                          type: integer
                      type: object
                    rewriteDataFiles:
                      description: The result of `rewriteDataFiles`.
                      nullable: true
                      properties:
                        addedBytes:
                          default: 0
                          description: The total size of the data files that were added. In a dry run, this is an estimate.
                          format: int64
                          type: integer
                        addedFiles:
                          default: 0
                          description: The number of data files that were added. In a dry run, this is an estimate.
                          format: int64
                          type: integer
                        commits:
                          default: 0
                          description: The number of snapshots or versions that were committed.
                          format: int64
                          type: integer
                        conflictedGroups:
                          default: 0
                          description: |-
                            The number of groups that were not committed because another writer changed their files. The
                            same run plans their files again, up to twice.
                          format: int64
                          type: integer
                        failedGroups:
                          default: 0
                          description: The number of groups that could not be rewritten because of an error.
                          format: int64
                          type: integer
                        filesAfter:
                          default: 0
                          description: |-
                            The number of live data files after the task's own commits. In a dry run, this is an
                            estimate.
                          format: int64
                          type: integer
                        filesBefore:
                          default: 0
                          description: The number of live data files on the branch when the task started.
                          format: int64
                          type: integer
                        groups:
                          default: 0
                          description: |-
                            The number of file groups that were rewritten, including those that then conflicted, and
                            those that failed.
                          format: int64
                          type: integer
                        nextDueTime:
                          description: |-
                            The time from which there may be more to compact, because work is left over or a partition
                            becomes idle. It is at most 30 days ahead.
                          format: date-time
                          nullable: true
                          type: string
                        removedDeleteFiles:
                          default: 0
                          description: |-
                            The number of delete files that were removed because they apply to no remaining data file.
                            Each deletion vector counts as one.
                          format: int64
                          type: integer
                        rewrittenBytes:
                          default: 0
                          description: The total size of the data files that were replaced.
                          format: int64
                          type: integer
                        rewrittenFiles:
                          default: 0
                          description: The number of data files that were replaced.
                          format: int64
                          type: integer
                        skipped:
                          description: The reason why the task was skipped, if it was.
                          nullable: true
                          type: string
                        skippedByReason:
                          description: The number of skipped files for each reason.
                          items:
                            description: The data files that a compaction left alone for one reason.
                            properties:
                              files:
                                default: 0
                                description: The number of files that were skipped for this reason.
                                format: int64
                                type: integer
                              reason:
                                default: ''
                                description: Why each of these files cannot be rewritten exactly, such as "it is an ORC file".
                                type: string
                            type: object
                          type: array
                        skippedFiles:
                          default: 0
                          description: The number of candidates that were left alone because they cannot be rewritten exactly.
                          format: int64
                          type: integer
                      type: object
                    rewriteManifests:
                      description: The result of `rewriteManifests`.
                      nullable: true
                      properties:
                        addedManifests:
                          default: 0
                          description: The number of new manifests that the task committed.
                          format: int64
                          type: integer
                        rewrittenManifests:
                          default: 0
                          description: The number of manifests that were replaced.
                          format: int64
                          type: integer
                        skipped:
                          description: The reason why the task was skipped, if it was.
                          nullable: true
                          type: string
                      type: object
                    rewriteTablePath:
                      description: The result of `rewriteTablePath`.
                      nullable: true
                      properties:
                        fileListLocation:
                          description: The location of the CSV file that has a `source,target` line for each file to copy.
                          nullable: true
                          type: string
                        latestVersion:
                          description: |-
                            The name of the metadata file to register once the files have been copied. Use it as the
                            `startVersion` of the next run.
                          nullable: true
                          type: string
                        listedFiles:
                          default: 0
                          description: The number of files in the list.
                          format: int64
                          type: integer
                        skipped:
                          description: The reason why the task was skipped, if it was.
                          nullable: true
                          type: string
                        stagedFiles:
                          default: 0
                          description: The number of files in the list that were rewritten.
                          format: int64
                          type: integer
                        stagingLocation:
                          description: The directory that holds the rewritten files.
                          nullable: true
                          type: string
                      type: object
                    updateInventory:
                      description: The result of `updateInventory`.
                      nullable: true
                      properties:
                        deletedUnits:
                          default: 0
                          description: The number of inventory rows that were deleted, because their segments no longer exist.
                          format: int64
                          type: integer
                        overwrittenUnits:
                          default: 0
                          description: |-
                            The number of inventory rows that were written. These are the table's own row, and all rows
                            of its new and changed segments.
                          format: int64
                          type: integer
                      type: object
                    verifyTable:
                      description: The result of `verifyTable`.
                      nullable: true
                      properties:
                        checkedFiles:
                          default: 0
                          description: The number of files that the table references, not counting its older metadata files.
                          format: int64
                          type: integer
                        missingFiles:
                          default: 0
                          description: The number of referenced files that are missing from the store.
                          format: int64
                          type: integer
                        wrongSizeFiles:
                          default: 0
                          description: The number of referenced files that do not have their recorded size, or that are truncated.
                          format: int64
                          type: integer
                      type: object
                  type: object
                type: array
              versionHash:
                description: |-
                  With `runWhen: Needed`, the Table's `versionHash` at which every task is done. It is absent
                  if a commit during the run may have given a task more work.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: MaintenanceRun
        type: object
    served: true
    storage: true
    subresources:
      status: {}
