tests:
- inputPath: testdata/catalog-new.yaml
  healthStatus: {status: Progressing, message: Waiting for the Lakewarden operator.}
- inputPath: testdata/catalog-surveying.yaml
  healthStatus: {status: Progressing, message: 'SurveyPending: Waiting for a survey of this generation.'}
- inputPath: testdata/catalog-ready.yaml
  healthStatus: {status: Healthy, message: 'Surveyed: The catalog is reachable, and 2 of its 2 declared Tables can be read.'}
- inputPath: testdata/catalog-edited.yaml
  healthStatus: {status: Progressing, message: Waiting for the Lakewarden operator.}
- inputPath: testdata/catalog-without-secret.yaml
  healthStatus: {status: Degraded, message: 'SecretNotFound: There is no Secret keys.'}
- inputPath: testdata/catalog-unavailable.yaml
  healthStatus: {status: Progressing, message: 'CatalogUnavailable: The catalog did not respond.'}
- inputPath: testdata/table-ready.yaml
  healthStatus: {status: Healthy, message: 'Surveyed: The table''s metadata can be read.'}
- inputPath: testdata/table-surveying.yaml
  healthStatus: {status: Progressing, message: 'SurveyPending: Waiting for the Catalog''s next survey.'}
- inputPath: testdata/table-without-catalog.yaml
  healthStatus: {status: Degraded, message: 'CatalogNotFound: There is no Catalog lake in this namespace. Apply it.'}
- inputPath: testdata/table-mended.yaml
  healthStatus: {status: Progressing, message: Waiting for the Lakewarden operator.}
- inputPath: testdata/table-commit-unknown.yaml
  healthStatus: {status: Progressing, message: 'CommitStateUnknown: A commit may have landed.'}
- inputPath: testdata/table-commit-failed.yaml
  healthStatus: {status: Healthy, message: 'Surveyed: The table''s metadata can be read.'}
- inputPath: testdata/table-replica-failed.yaml
  healthStatus: {status: Degraded, message: 'TargetDiverged: Someone else has written to the target.'}
- inputPath: testdata/policy-active.yaml
  healthStatus: {status: Healthy, message: 'Active: The policy selects 2 Tables.'}
- inputPath: testdata/policy-failing.yaml
  healthStatus: {status: Degraded, message: 'RunsFailed: 1 of 2 Tables failed their last run: orders (ReadFailed).'}
- inputPath: testdata/policy-suspended.yaml
  healthStatus: {status: Suspended, message: 'Suspended: No new run starts while spec.suspend is true.'}
- inputPath: testdata/policy-invalid.yaml
  healthStatus: {status: Degraded, message: 'InvalidSpec: spec.schedule cannot be read.'}
- inputPath: testdata/run-queued.yaml
  healthStatus: {status: Progressing, message: 'Queued: Waiting for the run first, which is ahead on this Table.'}
- inputPath: testdata/run-succeeded.yaml
  healthStatus: {status: Healthy, message: 'Completed: Expired 3 snapshots.'}
- inputPath: testdata/run-commit-unknown.yaml
  healthStatus: {status: Degraded, message: 'CommitStateUnknown: A commit may have landed.'}
