apiVersion: v1
data:
  resource.customizations.health.lakewarden.io_Catalog: |
    -- Argo CD opens no string library for a script in argocd-cm, so this uses none.
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(name, value)
      return conditions[name] ~= nil and conditions[name].status == value
    end

    local function health(word, name)
      return { status = word, message = conditions[name].reason .. ": " .. conditions[name].message }
    end

    local summary = obj.kind == "MaintenanceRun" and "Succeeded" or "Ready"
    if conditions[summary] == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the Lakewarden operator." }
    elseif is(summary, "False") and not is("Reconciling", "True") then
      -- A failure that may clear by itself has Reconciling=True, and is Progressing.
      return health("Degraded", summary)
    elseif conditions[summary].reason == "Suspended" then
      return health("Suspended", summary)
    elseif is("Degraded", "True") then
      return health("Degraded", "Degraded")
    elseif is("Committed", "Unknown") and obj.kind == "Table" then
      -- The operator settles most of these by itself, and an alert covers the rest.
      return health("Progressing", "Committed")
    elseif is("Replicated", "False") then
      return health("Degraded", "Replicated")
    elseif is(summary, "True") then
      return health("Healthy", summary)
    end
    return health("Progressing", summary)
  resource.customizations.health.lakewarden.io_ClusterMaintenancePolicy: |
    -- Argo CD opens no string library for a script in argocd-cm, so this uses none.
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(name, value)
      return conditions[name] ~= nil and conditions[name].status == value
    end

    local function health(word, name)
      return { status = word, message = conditions[name].reason .. ": " .. conditions[name].message }
    end

    local summary = obj.kind == "MaintenanceRun" and "Succeeded" or "Ready"
    if conditions[summary] == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the Lakewarden operator." }
    elseif is(summary, "False") and not is("Reconciling", "True") then
      -- A failure that may clear by itself has Reconciling=True, and is Progressing.
      return health("Degraded", summary)
    elseif conditions[summary].reason == "Suspended" then
      return health("Suspended", summary)
    elseif is("Degraded", "True") then
      return health("Degraded", "Degraded")
    elseif is("Committed", "Unknown") and obj.kind == "Table" then
      -- The operator settles most of these by itself, and an alert covers the rest.
      return health("Progressing", "Committed")
    elseif is("Replicated", "False") then
      return health("Degraded", "Replicated")
    elseif is(summary, "True") then
      return health("Healthy", summary)
    end
    return health("Progressing", summary)
  resource.customizations.health.lakewarden.io_MaintenancePolicy: |
    -- Argo CD opens no string library for a script in argocd-cm, so this uses none.
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(name, value)
      return conditions[name] ~= nil and conditions[name].status == value
    end

    local function health(word, name)
      return { status = word, message = conditions[name].reason .. ": " .. conditions[name].message }
    end

    local summary = obj.kind == "MaintenanceRun" and "Succeeded" or "Ready"
    if conditions[summary] == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the Lakewarden operator." }
    elseif is(summary, "False") and not is("Reconciling", "True") then
      -- A failure that may clear by itself has Reconciling=True, and is Progressing.
      return health("Degraded", summary)
    elseif conditions[summary].reason == "Suspended" then
      return health("Suspended", summary)
    elseif is("Degraded", "True") then
      return health("Degraded", "Degraded")
    elseif is("Committed", "Unknown") and obj.kind == "Table" then
      -- The operator settles most of these by itself, and an alert covers the rest.
      return health("Progressing", "Committed")
    elseif is("Replicated", "False") then
      return health("Degraded", "Replicated")
    elseif is(summary, "True") then
      return health("Healthy", summary)
    end
    return health("Progressing", summary)
  resource.customizations.health.lakewarden.io_MaintenanceRun: |
    -- Argo CD opens no string library for a script in argocd-cm, so this uses none.
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(name, value)
      return conditions[name] ~= nil and conditions[name].status == value
    end

    local function health(word, name)
      return { status = word, message = conditions[name].reason .. ": " .. conditions[name].message }
    end

    local summary = obj.kind == "MaintenanceRun" and "Succeeded" or "Ready"
    if conditions[summary] == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the Lakewarden operator." }
    elseif is(summary, "False") and not is("Reconciling", "True") then
      -- A failure that may clear by itself has Reconciling=True, and is Progressing.
      return health("Degraded", summary)
    elseif conditions[summary].reason == "Suspended" then
      return health("Suspended", summary)
    elseif is("Degraded", "True") then
      return health("Degraded", "Degraded")
    elseif is("Committed", "Unknown") and obj.kind == "Table" then
      -- The operator settles most of these by itself, and an alert covers the rest.
      return health("Progressing", "Committed")
    elseif is("Replicated", "False") then
      return health("Degraded", "Replicated")
    elseif is(summary, "True") then
      return health("Healthy", summary)
    end
    return health("Progressing", summary)
  resource.customizations.health.lakewarden.io_Table: |
    -- Argo CD opens no string library for a script in argocd-cm, so this uses none.
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(name, value)
      return conditions[name] ~= nil and conditions[name].status == value
    end

    local function health(word, name)
      return { status = word, message = conditions[name].reason .. ": " .. conditions[name].message }
    end

    local summary = obj.kind == "MaintenanceRun" and "Succeeded" or "Ready"
    if conditions[summary] == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the Lakewarden operator." }
    elseif is(summary, "False") and not is("Reconciling", "True") then
      -- A failure that may clear by itself has Reconciling=True, and is Progressing.
      return health("Degraded", summary)
    elseif conditions[summary].reason == "Suspended" then
      return health("Suspended", summary)
    elseif is("Degraded", "True") then
      return health("Degraded", "Degraded")
    elseif is("Committed", "Unknown") and obj.kind == "Table" then
      -- The operator settles most of these by itself, and an alert covers the rest.
      return health("Progressing", "Committed")
    elseif is("Replicated", "False") then
      return health("Degraded", "Replicated")
    elseif is(summary, "True") then
      return health("Healthy", summary)
    end
    return health("Progressing", summary)
kind: ConfigMap
metadata:
  name: argocd-cm
