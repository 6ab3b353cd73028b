apiVersion: v2
name: lakewarden
description: Maintains Apache Iceberg and Delta tables with Kubernetes Jobs, and keeps a file whenever it is in doubt
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
keywords: [iceberg, delta-lake, lakehouse, operator]
