name: Hayabusa for Timesketch
needs: [timestamp_desc, Level]
time: datetime
host: Computer
rule: [RuleTitle, message]
severity: Level
source: Details.SrcIP
