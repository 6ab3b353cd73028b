# Tells Kustomize where our kinds name other resources, so that a name prefix or a generator's hash reaches them too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations: [names.yaml]
