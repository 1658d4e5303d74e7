name: Snort 3 JSON
needs: [msg, sid]
# Its `timestamp` has no year and no zone.
time: seconds
source: src_addr
destination: dst_addr
source_port: src_port
destination_port: dst_port
rule: msg
rule_number: sid
generator: gid
category: class
severity: {field: priority, scale: {high: 1, medium: 2, low: 3, info: 4}}
