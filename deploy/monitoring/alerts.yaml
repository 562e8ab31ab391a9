# Alert rules for one world, which is one job. `page` means that players are affected, or data is at risk.
groups:
  - name: throng
    rules:
      - alert: ThrongDown
        expr: up{job="throng"} == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          remedy: See whether the process runs, and that the admin token is right.
      - alert: ThrongUnhealthy
        expr: throng_healthy == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "Players cannot join {{ $labels.instance }}."
          remedy: Its /healthz gives the cause.
      - alert: ThrongCannotSave
        expr: throng_store_healthy == 0
        for: 30s
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot save, so trades wait and a crash would lose progress."
          remedy: Its log gives the cause, such as a full disk or a database that is down.
      - alert: ThrongSkippingTicks
        expr: rate(throng_ticks_skipped_total[2m]) > 0.5
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "Game time runs slow on {{ $labels.instance }}."
          remedy: Give it more cores, add a node, or lower the capacity of its zones.
      - alert: ThrongSlowTicks
        expr: histogram_quantile(0.99, rate(throng_tick_seconds_bucket[5m])) > 0.025
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "Ticks on {{ $labels.instance }} take over 25 ms, so it has little headroom."
          remedy: Add capacity before ticks are skipped. The limit suits games of 20 to 30 Hz.
      - alert: ThrongPlayersLost
        expr: sum by (job) (throng_players) < 0.5 * (sum by (job) (throng_players offset 5m) > 50)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "Half the players have gone in five minutes."
          remedy: Look for a network fault, a certificate that has expired, or a release.
      - alert: ThrongRefusingConnections
        expr: rate(throng_transport_drops_total{reason="refused"}[5m]) > 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} is turning connections away."
          remedy: It is full or flooded. See transport.connections_max.
      - alert: ThrongGameFaults
        expr: increase(throng_game_faults_total[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "The game's code is failing on {{ $labels.instance }}."
          remedy: Its log has the panic.
      - alert: ThrongCertificateExpiring
        expr: throng_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: { severity: page }
        annotations:
          summary: "The certificate {{ $labels.name }} on {{ $labels.instance }} is missing, or has under a week left."
          remedy: Renew it. With ACME, the log says why that fails.
      - alert: ThrongEtcdUnreachable
        expr: throng_etcd_healthy == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot reach etcd, so it could not take over from a node that died."
          remedy: Run the doctor command on that machine.
      - alert: ThrongNoController
        expr: max by (job) (throng_controller) == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "The cluster has no controller, so load is not being balanced."
          remedy: See whether etcd has a quorum.
      - alert: ThrongReplicaBehind
        expr: throng_unsecured_seconds > 1
        for: 30s
        labels: { severity: page }
        annotations:
          summary: "The replica of {{ $labels.instance }} is behind, and nothing of that time is saved."
          remedy: Look at the links between nodes, and at the load on the others.
      - alert: ThrongFailovers
        expr: sum by (job) (increase(throng_inheritances_total[30m])) > 2
        labels: { severity: ticket }
        annotations:
          summary: "Nodes keep being taken for dead."
          remedy: Look for crashes, CPU throttling or a lossy network.
      - alert: ThrongNeedsNodes
        expr: max by (job) (throng_nodes_wanted) > max by (job) (throng_nodes)
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "The cluster has fewer nodes than its players need."
          remedy: Add nodes, or see why the autoscaler does not.
      - alert: ThrongHostsLying
        expr: sum by (job) (increase(throng_barred_hosts_total[1h])) > 5
        labels: { severity: ticket }
        annotations:
          summary: "Many hosts are being barred."
          remedy: Their builds may differ from the server. The log names them.
