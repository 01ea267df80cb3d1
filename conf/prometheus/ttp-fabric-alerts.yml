# Alert rules for ttp-fabric. monitoring.md says what each means, and what to do.
# They expect jobs whose names begin with "fabricmgr" and "ttpd", as in prometheus.yml.
groups:
  - name: ttp-fabric-managers
    rules:
      - alert: TtpNoLeader
        expr: >-
          sum by (job) (ttp_manager_leader) == 0
          or max by (job) (up{job=~"fabricmgr.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No manager leads {{ $labels.job }}"
          description: "Traffic goes on, but nothing can be changed, and links are not watched from here."
      - alert: TtpSeveralLeaders
        expr: sum by (job) (ttp_manager_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} managers of {{ $labels.job }} each think that they lead"
          description: "They do not share one store, or the job holds several fabrics."
      - alert: TtpManagerDown
        expr: up{job=~"fabricmgr.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The manager at {{ $labels.instance }} does not answer"
          description: "See journalctl -u fabricmgr there."

  - name: ttp-fabric-links
    rules:
      - alert: TtpPodCut
        expr: ttp_alarm{kind="pod-cut"}
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Two members of pod {{ $labels.subject }} have no path between them"
          description: "ttpcli status names the pair, and ttpcli trace the links."
      - alert: TtpLastPathDegraded
        expr: ttp_alarm{kind="last-path"}
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Link {{ $labels.subject }} is faulty, and is a pod's last path"
          description: "It can slow the whole job. See ttpcli link show {{ $labels.subject }}."
      - alert: TtpFaultyLinkInUse
        expr: ttp_alarm{kind!~"pod-cut|last-path"}
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Link {{ $labels.subject }} is faulty, and cannot be taken out: {{ $labels.kind }}"
          description: "See ttpcli link show {{ $labels.subject }}."
      - alert: TtpLinkRemoved
        expr: ttp_link_state{state="removed"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Link {{ $labels.link }} was taken out for its health"
          description: "Traffic avoids it. See ttpcli link show {{ $labels.link }}."
      - alert: TtpLinkDegraded
        expr: >-
          ttp_link_state{state="degraded"}
          unless on (job, link) label_replace(ttp_alarm{kind!="pod-cut"}, "link", "$1", "subject", "(.*)")
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Link {{ $labels.link }} is faulty, and partly in use"
          description: "See ttpcli link show {{ $labels.link }}."
      - alert: TtpLinkDown
        expr: max without (state) (ttp_link_state{state=~"down|training"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Link {{ $labels.link }} is down"
          description: "See ttpcli link show {{ $labels.link }}."
      - alert: TtpLinkMiswired
        expr: ttp_link_state{state="miswired"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The cable of link {{ $labels.link }} goes to the wrong port"
          description: "ttpcli link show {{ $labels.link }} says where it goes."
      - alert: TtpLinkFlapping
        expr: increase(ttp_link_flaps_total[30m]) > 4
        labels: {severity: warning}
        annotations:
          summary: "Link {{ $labels.link }} keeps going down"
          description: "Reseat or replace its cable or optics."
      - alert: TtpLinkFrameErrors
        expr: >-
          rate(ttp_link_fcs_errors_total[5m]) > 0
          or rate(ttp_link_fec_uncorrectable_blocks_total[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The NIC of {{ $labels.to }} keeps receiving damaged frames on link {{ $labels.link }}"
          description: "Clean or replace the cable before the link has to be removed."
      - alert: TtpLinkLeftDrained
        expr: ttp_link_state{state="disabled"}
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Link {{ $labels.link }} has been drained for a day"
          description: "If the work is done: ttpcli link restore {{ $labels.link }}."

  - name: ttp-fabric-nodes
    rules:
      - alert: TtpNodeAway
        expr: ttp_node_connected == 0 or ttp_node_report_age_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The manager does not hear node {{ $labels.node }}"
          description: "If it runs, it keeps its last slice. Run ttpcli doctor there."
      - alert: TtpNodeBehind
        expr: ttp_node_behind == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} does not apply the configuration"
          description: "ttpcli node list has its reason."
      - alert: TtpNodeRestarting
        expr: changes(ttp_node_start_time_seconds[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "ttpd on {{ $labels.node }} keeps restarting"
          description: "See journalctl -u ttpd there."
      - alert: TtpNodeOverloaded
        expr: >-
          sum without (reason)
          (rate(ttp_node_dropped_frames_total{reason=~"receive-ring-full|no-receive-buffer"}[5m])) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "ttpd on {{ $labels.node }} cannot keep up with its ports"
          description: "Give it a core of its own, and run ttpcli doctor there."
      - alert: TtpManyReplays
        expr: >-
          rate(ttp_node_replayed_frames_total[5m]) > 0.05 * rate(ttp_node_sent_frames_total[5m])
          and rate(ttp_node_sent_frames_total[5m]) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} sends more than 5% of its frames again"
          description: "With no link blamed, that is congestion. See ttpcli top fabric."
      - alert: TtpIsolationDrops
        expr: rate(ttp_node_dropped_frames_total{reason=~"forged-source|other-pod"}[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} keeps refusing frames: {{ $labels.reason }}"
          description: "A host has a wrong id or an old slice, or forges frames."
      - alert: TtpForgedLinkControl
        expr: rate(ttp_node_dropped_frames_total{reason=~"control-.*"}[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} keeps refusing link control: {{ $labels.reason }}"
          description: "A neighbour has an old key, or somebody forges or replays frames."
      - alert: TtpKeyChangeStuck
        expr: ttp_key_changing == 1 and ttp_key_holders_lagging > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The key of {{ $labels.of }} {{ $labels.pod }} cannot be changed"
          description: "It waits for a node. ttpcli status names it."
      - alert: TtpDaemonDown
        expr: up{job=~"ttpd.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "ttpd at {{ $labels.instance }} does not answer"
          description: "Run ttpcli doctor there."
      - alert: TtpPortInSlowMode
        expr: max without (neighbour, neighbour_port) (ttpd_port_info{mode=~"generic|packet"})
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.instance }} runs in {{ $labels.mode }} mode"
          description: "Run ttpcli doctor there."

  - name: ttp-fabric-certificates
    rules:
      - record: ttp:certificate_left:seconds
        expr: >-
          label_replace(ttp_node_certificate_expiry_timestamp_seconds - time(), "holder", "node $1", "node", "(.*)")
          or label_replace(ttp_manager_certificate_expiry_timestamp_seconds - time(), "holder", "the $1", "certificate", "(.*)")
      - alert: TtpCertificateExpiresSoon
        expr: ttp:certificate_left:seconds < 30 * 86400 >= 7 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.holder }} expires in {{ $value | humanizeDuration }}"
          description: "Run ttpcli cert renew, and copy the new files. No restart is needed."
      - alert: TtpCertificateExpiresNow
        expr: ttp:certificate_left:seconds < 7 * 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.holder }} has {{ $value | humanizeDuration }} left"
          description: "Run ttpcli cert renew, and copy the new files. No restart is needed."
