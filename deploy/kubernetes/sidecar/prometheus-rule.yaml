# Written by `python -m deploy.generate`. docs/alerts.md says how to set the numbers.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: qoemon
spec:
  groups:
  - name: qoemon-streams
    rules:
    - record: stream_model:qoemon_stream_mos:last
      expr: qoemon_stream_mos and on (instance, stream) qoemon_stream_info{model="narx"}
      labels:
        model: narx
    - record: stream_model:qoemon_stream_mos:last
      expr: qoemon_stream_mos and on (instance, stream) qoemon_stream_info{model="emodel"}
      labels:
        model: emodel
    - record: stream_model:qoemon_stream_mos:past_median
      expr: |-
        quantile_over_time(0.5, stream_model:qoemon_stream_mos:last[15m] offset 2m)
        and count_over_time(stream_model:qoemon_stream_mos:last[15m:1m] offset 2m) >= 3
        and stream_model:qoemon_stream_mos:last
    - record: stream:qoemon_stream_mos:while_low
      expr: |-
        avg_over_time(qoemon_stream_mos[2m])
        and count_over_time((qoemon_stream_mos < 2.5)[2m:5s]) >= 18
        and on (instance, stream) qoemon_stream_info
    - record: stream:qoemon_stream_mos:while_dropped
      expr: |-
        avg_over_time(stream_model:qoemon_stream_mos:last[2m])
        and count_over_time((stream_model:qoemon_stream_mos:past_median - stream_model:qoemon_stream_mos:last > 1.0)[2m:5s]) >= 18
        and on (instance, stream) qoemon_stream_info
    - record: stream:qoemon_stream_info:mostly_blamed
      expr: topk by (instance, stream) (1, sum by (instance, stream, call, blame, culprit) (count_over_time(qoemon_stream_info{blame=~"sender|receiver|gateway"}[2m])))
    - alert: QoemonCallHurt
      expr: |-
        min by (instance, qoemon_page, call, blame, culprit) (
          (stream:qoemon_stream_mos:while_low or on (instance, stream) stream:qoemon_stream_mos:while_dropped)
          * on (instance, stream) group_left (call, blame, culprit) sgn(stream:qoemon_stream_info:mostly_blamed))
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: '{{ if eq $labels.blame "sender" }}One sender''s uplink or device{{ else if eq $labels.blame "receiver" }}One viewer''s downlink{{ else }}The gateway{{ end }} brings MOS to {{ printf "%.1f" $value }} in a call on {{ $labels.instance }}'
        description: '{{ range printf `topk(1, sum by (cause) (qoemon_stream_impairment and on (instance, stream) stream:qoemon_stream_info:mostly_blamed{instance=%q,call=%q,blame=%q,culprit=%q}) > 0)` $labels.instance $labels.call $labels.blame $labels.culprit | query }}Main cause: {{ label "cause" . }}. {{ end }}The link shows who was hurt.'
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/#call={{ $labels.call }}'
        runbook_url: docs/alerts.md#qoemoncallhurt
    - alert: QoemonStreamMosLow
      expr: stream:qoemon_stream_mos:while_low unless on (instance, stream) stream:qoemon_stream_info:mostly_blamed
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: MOS is {{ printf "%.1f" $value }} for {{ $labels.direction }} stream {{ $labels.stream }} on {{ $labels.instance }}
        description: '{{ range printf `topk(1, avg_over_time(qoemon_stream_impairment{instance=%q,stream=%q}[2m]) > 0)` $labels.instance $labels.stream | query }}Main cause: {{ label "cause" . }}. {{ end }}No link is known to be at fault.'
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/#stream={{ $labels.stream }}'
        runbook_url: docs/alerts.md#qoemonstreammoslow
    - alert: QoemonStreamMosDropped
      expr: stream:qoemon_stream_mos:while_dropped unless on (instance, stream) stream:qoemon_stream_info:mostly_blamed
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: MOS fell to {{ printf "%.1f" $value }} for {{ $labels.direction }} stream {{ $labels.stream }} on {{ $labels.instance }}
        description: '{{ range printf `topk(1, avg_over_time(qoemon_stream_impairment{instance=%q,stream=%q}[2m]) > 0)` $labels.instance $labels.stream | query }}Main cause: {{ label "cause" . }}. {{ end }}No link is known to be at fault.'
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/#stream={{ $labels.stream }}'
        runbook_url: docs/alerts.md#qoemonstreammosdropped
    - alert: QoemonPicturePoor
      expr: |-
        avg_over_time(qoemon_stream_frame_mos[2m])
        and count_over_time((qoemon_stream_frame_mos < 2.5 and on (instance, stream) stream_model:qoemon_stream_mos:last{model="narx"} >= 3.5 unless qoemon_stream_picture_loss < 1.0)[2m:5s]) >= 18
        and on (instance, stream) qoemon_stream_info
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: The picture scores {{ printf "%.1f" $value }} for {{ $labels.direction }} stream {{ $labels.stream }} on {{ $labels.instance }}
        description: The network is fine, so look at the sender's encoder and resolution.
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/#stream={{ $labels.stream }}'
        runbook_url: docs/alerts.md#qoemonpicturepoor
  - name: qoemon-fleet
    rules:
    - alert: QoemonGatewayFault
      expr: |-
        sum by (instance, qoemon_page) (increase(qoemon_poor_seconds_total{blame="gateway"}[2m]))
        / (max_over_time(sum by (instance, qoemon_page) (qoemon_streams{state="scored"})[2m:5s]) > 0)
        >= 30
      for: 0s
      labels:
        severity: critical
      annotations:
        summary: The gateway {{ $labels.instance }}, or its network, is ruining calls
        description: '{{ range printf `topk(1, sum by (cause) (rate(qoemon_impairment_total{instance=%q}[2m])) > 0)` $labels.instance | query }}Main cause: {{ label "cause" . }}. {{ end }}Its average stream was poor for {{ printf "%.0f" $value }} s of the last 120.'
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/{{ range printf `topk(1, sum by (call) (count_over_time(qoemon_stream_info{instance=%q,blame="gateway"}[2m])) > 0)` $labels.instance | query }}#call={{ label "call" . }}{{ end }}'
        runbook_url: docs/alerts.md#qoemongatewayfault
    - alert: QoemonPoorShareHigh
      expr: |-
        sum by (instance, qoemon_page, direction) (rate(qoemon_mos_bucket{le="2.5"}[2m]))
        / sum by (instance, qoemon_page, direction) (rate(qoemon_mos_count[2m])) > 0.25
        and 5 * sum by (instance, qoemon_page, direction) (rate(qoemon_mos_count[2m])) >= 20
        and on (instance, qoemon_page, direction) sum by (instance, qoemon_page, direction) (qoemon_streams{state="scored"}) > 0
        unless on (instance, qoemon_page, direction) sum by (instance, qoemon_page, direction) (rate(qoemon_blamed_seconds_total{direction="downlink",blame="sender"}[2m])) > sum by (instance, qoemon_page, direction) (rate(qoemon_blamed_seconds_total{direction="downlink",blame!="sender"}[2m]))
      for: 3m
      labels:
        severity: critical
      annotations:
        summary: '{{ $value | humanizePercentage }} of {{ $labels.direction }} call time is poor on {{ $labels.instance }}'
        description: '{{ range printf `topk(1, sum by (cause) (rate(qoemon_impairment_total{instance=%q,direction=%q}[2m])) > 0)` $labels.instance $labels.direction | query }}Main cause: {{ label "cause" . }}. {{ end }}Many streams suffer at once.'
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/#when=live'
        runbook_url: docs/alerts.md#qoemonpoorsharehigh
    - alert: QoemonFleetMosDropped
      expr: |-
        sum by (direction, model) (rate(qoemon_mos_sum[1h] offset 2m)) / sum by (direction, model) (rate(qoemon_mos_count[1h] offset 2m))
        - sum by (direction, model) (rate(qoemon_mos_sum[2m])) / sum by (direction, model) (rate(qoemon_mos_count[2m])) > 0.5
        and 5 * sum by (direction, model) (rate(qoemon_mos_count[2m])) >= 20
        and 5 * sum by (direction, model) (rate(qoemon_mos_count[1h] offset 2m)) >= 20
        and on (direction) sum by (direction) (qoemon_streams{state="scored"}) > 0
        unless on (direction) sum by (direction) (rate(qoemon_blamed_seconds_total{direction="downlink",blame="sender"}[2m])) > sum by (direction) (rate(qoemon_blamed_seconds_total{direction="downlink",blame!="sender"}[2m]))
      for: 3m
      labels:
        severity: critical
      annotations:
        summary: The mean {{ $labels.direction }} MOS of all gateways fell by {{ printf "%.1f" $value }}
        description: '{{ range printf `topk(1, sum by (cause) (rate(qoemon_impairment_total{direction=%q}[2m])) > 0)` $labels.direction | query }}Main cause: {{ label "cause" . }}. {{ end }}Look for what changed in the last minutes.'
        runbook_url: docs/alerts.md#qoemonfleetmosdropped
    - alert: QoemonJoinsFailing
      expr: |-
        sum by (instance, qoemon_page) (increase(qoemon_joins_total{outcome=~"failed"}[10m]))
        / sum by (instance, qoemon_page) (increase(qoemon_joins_total{outcome!="declined"}[10m])) > 0.1
        and sum by (instance, qoemon_page) (increase(qoemon_joins_total{outcome=~"failed"}[10m])) >= 5
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: '{{ $value | humanizePercentage }} of joins fail on {{ $labels.instance }}'
        description: Check TURN, certificates and the firewall, or the SIP status codes.
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/#where=outcome%3Dfailed&sort=recent'
        runbook_url: docs/alerts.md#qoemonjoinsfailing
    - alert: QoemonOneWayCalls
      expr: |-
        sum by (instance, qoemon_page) (increase(qoemon_joins_total{outcome=~"one way|no media"}[10m]))
        / sum by (instance, qoemon_page) (increase(qoemon_joins_total{outcome!="declined"}[10m])) > 0.05
        and sum by (instance, qoemon_page) (increase(qoemon_joins_total{outcome=~"one way|no media"}[10m])) >= 5
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: '{{ $value | humanizePercentage }} of calls on {{ $labels.instance }} have media one way only, or none'
        description: Check NAT, the firewall, and the addresses in the SDP.
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/#where=outcome%3Done%20way&sort=recent'
        runbook_url: docs/alerts.md#qoemononewaycalls
  - name: qoemon-health
    rules:
    - alert: QoemonInputSilent
      expr: |-
        sum by (instance, source) (qoemon_streams) == 0
        and max_over_time(sum by (instance, source) (qoemon_streams)[3h:1m]) >= 20
        and on (source) avg by (source) (min_over_time(sum by (instance, source) (qoemon_streams)[1h:5m] offset 10050m)) >= 20
        unless min_over_time(sum by (instance, source) (qoemon_streams)[1h:5m] offset 10050m) < 20
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: qoemon on {{ $labels.instance }} sees no calls by {{ $labels.source }}
        description: It was busy lately, and this hour was busy a week ago.
        runbook_url: docs/alerts.md#qoemoninputsilent
    - alert: QoemonDroppingInput
      expr: rate(qoemon_drops_total{reason=~"socket_overflow|ring_overflow|overload|too_many_streams|too_many_tracks"}[2m]) > 0
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: 'qoemon on {{ $labels.instance }} keeps dropping input: {{ $labels.reason }}'
        description: Some calls go unscored. The calls themselves are not harmed.
        runbook_url: docs/alerts.md#qoemondroppinginput
    - alert: QoemonHistoryDown
      expr: qoemon_history_up == 0
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: qoemon on {{ $labels.instance }} cannot write its history
        description: Scores go on, but these calls may not be found later.
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/'
        runbook_url: docs/alerts.md#qoemonhistorydown
    - alert: QoemonSourceDown
      expr: qoemon_source_up == 0
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: qoemon on {{ $labels.instance }} cannot listen by {{ $labels.source }}
        description: Its status page and its log say why.
        link: '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/'
        runbook_url: docs/alerts.md#qoemonsourcedown
    - alert: QoemonDown
      expr: up{job="qoemon"} == 0
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: qoemon on {{ $labels.instance }} does not answer Prometheus
        description: No alert about that gateway's calls can fire.
        runbook_url: docs/alerts.md#qoemondown
    - alert: QoemonNotScraped
      expr: absent(up{job="qoemon"})
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Prometheus has no target with the job qoemon
        description: Check the scrape configuration, or the PodMonitor's labels.
        runbook_url: docs/alerts.md#qoemonnotscraped
