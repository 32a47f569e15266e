# Health checks of Stowage's kinds, as a patch of Argo CD's ConfigMap argocd-cm. See docs/guides/gitops.md.
data:
  resource.customizations.health.stowage.dev_VolumePolicy: &health |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Stowage has not seen this spec yet."}
    end

    -- Work goes on without the webhook, but the next edit of a set's claim templates would be refused.
    local webhook = conditions.WebhookReachable
    if ready.status == "True" and webhook ~= nil and webhook.status == "False" and obj.spec.target.claimSelector == nil then
      return {status = "Degraded", message = webhook.reason .. ": " .. webhook.message}
    end

    local health = "Progressing"
    if ready.status == "True" then
      health = "Healthy"
    elseif stalled ~= nil and stalled.status == "True" then
      health = "Degraded"
    elseif ready.reason == "Paused" then
      health = "Suspended"
    end
    return {status = health, message = ready.reason .. ": " .. ready.message}
  resource.customizations.health.stowage.dev_ValkeyCluster: *health
  resource.customizations.health.stowage.dev_EtcdCluster: *health
  resource.customizations.health.stowage.dev_VaultService: *health
  resource.customizations.health.stowage.dev_ClusterVolumePolicy: *health
