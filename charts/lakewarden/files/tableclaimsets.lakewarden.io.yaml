---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tableclaimsets.lakewarden.io
spec:
  group: lakewarden.io
  names:
    kind: TableClaimSet
    plural: tableclaimsets
    singular: tableclaimset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.catalogRef.name
      name: Catalog
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A TableClaimSet records where some of a Catalog's tables store and reference files. Only the operator writes this resource.
        properties:
          spec:
            description: One shard of the claims of a Catalog's tables.
            properties:
              catalogRef:
                description: The Catalog whose survey computed the claims.
                properties:
                  name:
                    description: The name of the object, which must be in the same namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              claims:
                description: The claims, in the order of their keys.
                items:
                  description: |-
                    The places in which one table stores or references files. Each place is a URL in its canonical
                    form.
                  properties:
                    byLocation:
                      description: Whether the name is a location.
                      type: boolean
                    computedAt:
                      description: |-
                        When the prefixes were last computed from all of the table's metadata, in seconds since
                        1970.
                      format: int64
                      type: integer
                    cursor:
                      description: The version that was last read completely. It is absent if no version ever was.
                      nullable: true
                      type: string
                    entry:
                      description: |-
                        A hash that is the same for every name and Catalog that leads to this catalog entry or
                        directory.
                      type: string
                    error:
                      description: Why the last survey could not read the table completely.
                      nullable: true
                      type: string
                    format:
                      description: The table's format.
                      enum:
                      - Iceberg
                      - Delta
                      type: string
                    key:
                      description: A hash of the name and the format. It is unique within the Catalog.
                      type: string
                    location:
                      description: The table's location. It is absent if nothing about the table could be read.
                      nullable: true
                      type: string
                    metadataLocation:
                      description: |-
                        The metadata file that the catalog named at the last survey. It is absent for a table that
                        is a directory.
                      nullable: true
                      type: string
                    name:
                      default: ''
                      description: The table's identifier, or the location by which a Table declares it.
                      type: string
                    prefixes:
                      description: |-
                        Up to 16 prefixes that cover the referenced files which are outside the folders that the
                        table's writers use.
                      items:
                        type: string
                      type: array
                    retryable:
                      description: Whether that error is temporary, and may clear without anyone's action.
                      type: boolean
                    writePaths:
                      description: The directories in which the table's properties tell writers to put new files.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              formatVersion:
                description: The version of this format.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
            required:
            - catalogRef
            - claims
            - formatVersion
            type: object
        required:
        - spec
        title: TableClaimSet
        type: object
    served: true
    storage: true
