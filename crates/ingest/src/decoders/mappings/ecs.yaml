name: Elastic ECS
# An export of chosen columns may lack event.kind, and so does Security Onion.
only: {event.kind: [alert, signal], kibana.alert.rule.name: "*", event.severity_label: "*"}
# The @timestamp of a signal is when its rule ran.
time: [kibana.alert.original_time, signal.original_time, "@timestamp"]
host: [host.name, host.hostname, host.ip]
agent: host.id
source: source.ip
destination: destination.ip
source_port: source.port
destination_port: destination.port
traffic_if:
  event.module: &sensors [suricata, zeek, snort]
  kibana.alert.original_event.module: *sensors
  event.dataset: [suricata.eve, suricata.alert, zeek.notice, snort.log]
  observer.type: [ids, ips, firewall]
# A signal made from a Suricata alert may be named after its class only.
rule: [suricata.eve.alert.signature, kibana.alert.rule.name, signal.rule.name, rule.name, rule.description, message]
rule_number: [suricata.eve.alert.signature_id, rule.id, rule.uuid]
generator: [suricata.eve.alert.gid, snort.gid, rule.gid]
category: rule.category
# Each source has its own scale for event.severity.
severity:
  - kibana.alert.severity
  - signal.rule.severity
  - {field: kibana.alert.risk_score, scale: &score {low: 0, medium: 22, high: 48, critical: 74}}
  - event.severity_label
  # Security Onion counts the other way round than Suricata.
  - {field: event.severity, scale: {low: 1, medium: 2, high: 3, critical: 4}, if: {event.dataset: suricata.alert}}
  - {field: event.severity, scale: {high: 1, medium: 2, low: 3, info: 4}, if: {event.module: [suricata, snort], event.dataset: [suricata.eve, snort.log], observer.vendor: snort}}
  - {field: event.severity, scale: *score, if: {event.module: endpoint}}
  - {field: event.risk_score, scale: *score}
