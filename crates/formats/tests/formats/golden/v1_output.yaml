version: 1
step: 10m
prior: 0.001
reimage_failure: 0.02
nodes:
  - id: web
    label: "Web server"
    external: 0.01
    external_per_day: 0.2
    prior: 0.03
    reimage_failure: 0.04
    addresses: [10.0.1.5, web01.example.org]
    host: rack
    value: 5
  - {id: root, gate: and}
  - {id: pc1}
  - {id: pc2}
  - {id: loss, states: [low, high], parents: [root], table: [[1, 0], [0.25, 0.75]]}
  - {id: outage, states: [long, none], parents: [loss], noisy_max: [[0, 1], [0.5, 0.5], [0.125, 0.875]]}
groups:
  office: [pc1, pc2]
edges:
  - {id: sudo, from: web, to: root, p: 0.8, per_day: 0.05, source: CVE-2021-3156}
  - {from: web, to: office, p: 0.3}
sensors:
  - {id: ids, false_alarm: 0.015, miss: 0.95, entry_miss: 0.4, watches: all}
  - {id: edr, false_alarm: 0.002, miss: 0.6, watches: [web, office]}
  - {id: audit, false_alarm: 0, miss: 0.1}
graded:
  watches: [office]
  rules:
    - {rule: "2019401", severity: critical}
    - {rule: a, severity: info, category: reconnaissance, affected: source}
    - {rule: b, severity: low, category: exploit, affected: destination}
    - {rule: c, severity: medium, category: compromise}
    - {rule: d, severity: high}
  tables:
    clean: [0.92, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.02, 1.0e-9]
    entry: [0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]
    ongoing: [0.6, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05]
ignore:
  - {source: 10.0.9.0/24, node: office, rule: nmap, since: "2025-03-01T08:00:00Z", until: "2025-03-02T00:00:00Z"}
  - {source: 10.0.8.1}
  - {source: web}
  - {source: scanner}
