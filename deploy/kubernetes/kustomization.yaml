apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: throng
resources: [namespace.yaml, nodes.yaml, lobby.yaml, disruption-budget.yaml, autoscaler.yaml]

# Set these for your cluster. A change to any of them replaces the nodes one at a time.
images:
  - { name: throng, newName: registry.example.com/throng, newTag: 0.1.0 }
configMapGenerator:
  - name: throng
    literals:
      - MACHINES_DOMAIN=play.example.com
      - PAGE_ORIGIN=https://play.example.com
      - ETCD_URLS=http://etcd.throng.svc:2379
      - DATABASE_URL=postgres://throng@postgres.throng.svc/throng
    files: [throng.toml]
