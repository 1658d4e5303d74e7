name: Hayabusa
needs: [RuleTitle, Level]
time: [Timestamp, datetime]
host: Computer
rule: RuleTitle
severity: Level
source: Details.SrcIP
