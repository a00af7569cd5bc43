# Give the two receivers your own destinations. As they are, alerts show only in Alertmanager.
receivers:
  - name: page
  - name: notify

route:
  receiver: notify
  # One message for a gateway's bad calls, and not one for each.
  group_by: [alertname, instance]
  group_wait: 30s
  group_interval: 5m
  routes:
    - matchers: ['severity="critical"']
      receiver: page

inhibit_rules:
  - source_matchers: ['alertname="QoemonStreamMosLow"']
    target_matchers: ['alertname="QoemonStreamMosDropped"']
    equal: [instance, stream]
  - source_matchers: ['alertname="QoemonPoorShareHigh"']
    target_matchers: ['alertname=~"QoemonCallHurt|QoemonStreamMos.+"']
    equal: [instance]
  - source_matchers: ['alertname="QoemonGatewayFault"']
    target_matchers: ['alertname=~"QoemonCallHurt|QoemonStreamMos.+|QoemonPoorShareHigh"']
    equal: [instance]
  - source_matchers: ['alertname="QoemonSourceDown"']
    target_matchers: ['alertname="QoemonInputSilent"']
    equal: [instance, source]
