AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
# The scripts are test clients, each one long list of steps.
Metrics: {Enabled: false}
Style: {Enabled: false}
