# For `promtool test rules`. Each alert has a case that fires it, and a near miss that does not.
rule_files:
  - ../../conf/prometheus/ttp-fabric-alerts.yml

tests:
  - name: managers
    interval: 1m
    input_series:
      - {series: 'up{job="fabricmgr-dead", instance="m1"}', values: 0x20}
      - {series: 'up{job="fabricmgr-well", instance="m2"}', values: 1x20}
      - {series: 'up{job="other", instance="x"}', values: 0x20}
      - {series: 'up{job="ttpd", instance="gpu1"}', values: 0x20}
      - {series: 'up{job="ttpd", instance="gpu2"}', values: 1x8 0 0 0 1x9}
      - {series: 'ttp_manager_leader{job="fabricmgr-well", instance="m2"}', values: 1x9 0 1x9}
      - {series: 'ttp_manager_leader{job="fabricmgr-well", instance="m3"}', values: 0x20}
      - {series: 'ttp_manager_leader{job="fabricmgr-no-quorum", instance="m4"}', values: 0x20}
      - {series: 'ttp_manager_leader{job="fabricmgr-split", instance="m5"}', values: 1x20}
      - {series: 'ttp_manager_leader{job="fabricmgr-split", instance="m6"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, job, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="TtpNoLeader", job="fabricmgr-dead"}'}
          - {value: 1, labels: '{alertname="TtpNoLeader", job="fabricmgr-no-quorum"}'}
          - {value: 1, labels: '{alertname="TtpSeveralLeaders", job="fabricmgr-split"}'}
          - {value: 1, labels: '{alertname="TtpManagerDown", job="fabricmgr-dead", instance="m1"}'}
          - {value: 1, labels: '{alertname="TtpDaemonDown", job="ttpd", instance="gpu1"}'}

  - name: links
    interval: 1m
    input_series:
      - {series: 'ttp_alarm{kind="pod-cut", subject="train"}', values: 1x60}
      - {series: 'ttp_alarm{kind="last-path", subject="last"}', values: 1x60}
      - {series: 'ttp_alarm{kind="removal-cap", subject="capped"}', values: 1x60}
      - {series: 'ttp_link_state{link="last", state="degraded"}', values: 1x60}
      - {series: 'ttp_link_state{link="lossy", state="degraded"}', values: 1x60}
      - {series: 'ttp_link_state{link="out", state="removed"}', values: 1x60}
      - {series: 'ttp_link_state{link="stuck", state="down"}', values: 1x48 stale}
      - {series: 'ttp_link_state{link="stuck", state="training"}', values: _x49 1x10}
      - {series: 'ttp_link_state{link="blip", state="down"}', values: _x49 1 1 stale}
      - {series: 'ttp_link_state{link="crossed", state="miswired"}', values: 1x60}
      - {series: 'ttp_link_state{link="drained", state="disabled"}', values: 1x60}
      - {series: 'ttp_link_state{link="well", state="up"}', values: 1x60}
      - {series: 'ttp_link_state{link="spare", state="standby"}', values: 1x60}
      - {series: 'ttp_link_flaps_total{link="flappy"}', values: 0+1x60}
      - {series: 'ttp_link_flaps_total{link="blip"}', values: 9x48 10x10}
      - {series: 'ttp_link_fcs_errors_total{link="dirty"}', values: 0+1x60}
      - {series: 'ttp_link_fcs_errors_total{link="blip"}', values: 0x48 50x10}
      - {series: 'ttp_link_fec_uncorrectable_blocks_total{link="dim"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, link, subject) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {value: 1, labels: '{alertname="TtpPodCut", subject="train"}'}
          - {value: 1, labels: '{alertname="TtpLastPathDegraded", subject="last"}'}
          - {value: 1, labels: '{alertname="TtpFaultyLinkInUse", subject="capped"}'}
          - {value: 1, labels: '{alertname="TtpLinkDegraded", link="lossy"}'}
          - {value: 1, labels: '{alertname="TtpLinkRemoved", link="out"}'}
          - {value: 1, labels: '{alertname="TtpLinkDown", link="stuck"}'}
          - {value: 1, labels: '{alertname="TtpLinkMiswired", link="crossed"}'}
          - {value: 1, labels: '{alertname="TtpLinkFlapping", link="flappy"}'}
          - {value: 1, labels: '{alertname="TtpLinkFrameErrors", link="dirty"}'}
          - {value: 1, labels: '{alertname="TtpLinkFrameErrors", link="dim"}'}

  - name: a drain that was forgotten
    interval: 1m
    input_series:
      - {series: 'ttp_link_state{link="drained", state="disabled"}', values: 1x1500}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 24h10m
        exp_samples:
          - {value: 1, labels: '{alertname="TtpLinkLeftDrained"}'}

  - name: nodes
    interval: 1m
    input_series:
      - {series: 'ttp_node_connected{node="away"}', values: 0x30}
      - {series: 'ttp_node_connected{node="well"}', values: 1x19 0 1x9}
      - {series: 'ttp_node_report_age_seconds{node="frozen"}', values: 0+60x30}
      - {series: 'ttp_node_report_age_seconds{node="well"}', values: 1x30}
      - {series: 'ttp_node_behind{node="behind"}', values: 1x30}
      - {series: 'ttp_node_behind{node="well"}', values: 0x19 1 0x9}
      - {series: 'ttp_node_start_time_seconds{node="crashing"}', values: 0+60x30}
      - {series: 'ttp_node_start_time_seconds{node="well"}', values: 0x9 600x20}
      - {series: 'ttp_node_dropped_frames_total{node="busy", reason="receive-ring-full"}', values: 0+9000x30}
      - {series: 'ttp_node_dropped_frames_total{node="well", reason="receive-ring-full"}', values: 0+60x30}
      - {series: 'ttp_node_dropped_frames_total{node="well", reason="not-for-us"}', values: 0+9000x30}
      - {series: 'ttp_node_dropped_frames_total{node="well", reason="other-pod"}', values: 0x18 50x10}
      - {series: 'ttp_node_dropped_frames_total{node="sw1", reason="forged-source"}', values: 0+5x30}
      - {series: 'ttp_node_sent_frames_total{node="jammed"}', values: 0+600000x30}
      - {series: 'ttp_node_replayed_frames_total{node="jammed"}', values: 0+60000x30}
      - {series: 'ttp_node_sent_frames_total{node="well"}', values: 0+600000x30}
      - {series: 'ttp_node_replayed_frames_total{node="well"}', values: 0+6000x30}
      - {series: 'ttp_node_sent_frames_total{node="idle"}', values: 0+60x30}
      - {series: 'ttp_node_replayed_frames_total{node="idle"}', values: 0+30x30}
      - {series: 'ttp_node_dropped_frames_total{node="tapped", reason="control-bad-tag"}', values: 0+60x30}
      - {series: 'ttp_key_changing{of="links"}', values: 1x30}
      - {series: 'ttp_key_holders_lagging{of="links"}', values: 1x30}
      - {series: 'ttp_key_changing{of="pod", pod="train"}', values: 0x30}
      - {series: 'ttp_key_holders_lagging{of="pod", pod="train"}', values: 1x30}
      - {series: 'ttpd_port_info{port="slow", mode="generic"}', values: 1x30}
      - {series: 'ttpd_port_info{port="fast", mode="native"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, node, port) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="TtpNodeAway", node="away"}'}
          - {value: 1, labels: '{alertname="TtpNodeAway", node="frozen"}'}
          - {value: 1, labels: '{alertname="TtpNodeBehind", node="behind"}'}
          - {value: 1, labels: '{alertname="TtpNodeRestarting", node="crashing"}'}
          - {value: 1, labels: '{alertname="TtpNodeOverloaded", node="busy"}'}
          - {value: 1, labels: '{alertname="TtpIsolationDrops", node="sw1"}'}
          - {value: 1, labels: '{alertname="TtpForgedLinkControl", node="tapped"}'}
          - {value: 1, labels: '{alertname="TtpKeyChangeStuck"}'}
          - {value: 1, labels: '{alertname="TtpManyReplays", node="jammed"}'}
          - {value: 1, labels: '{alertname="TtpPortInSlowMode", port="slow"}'}

  # The test's clock starts in 1970: these are 31 days, 20 days and 10 minutes, and 3 days later.
  - name: certificates
    interval: 1m
    input_series:
      - {series: 'ttp_node_certificate_expiry_timestamp_seconds{node="well"}', values: 2678400x20}
      - {series: 'ttp_node_certificate_expiry_timestamp_seconds{node="gpu1"}', values: 1728600x20}
      - {series: 'ttp_manager_certificate_expiry_timestamp_seconds{certificate="ca"}', values: 259200x20}
      - {series: 'ttp_manager_certificate_expiry_timestamp_seconds{certificate="manager"}', values: 0x20}
    alert_rule_test:
      - alertname: TtpCertificateExpiresSoon
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: gpu1, holder: node gpu1}
            exp_annotations:
              summary: The certificate of node gpu1 expires in 20d 0h 0m 0s
              description: Run ttpcli cert renew, and copy the new files. No restart is needed.
    promql_expr_test:
      - expr: count by (alertname, holder) (ALERTS{alertstate="firing", severity="critical"})
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="TtpCertificateExpiresNow", holder="the ca"}'}
          - {value: 1, labels: '{alertname="TtpCertificateExpiresNow", holder="the manager"}'}
