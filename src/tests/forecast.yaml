# The cases of forecast.rs. Each has an ApplicationSet and two clusters of its own, `ID` and
# `ID-eu`, both labelled env=prod and tier=gold. The first is changed and the second looks on.
# Every `clusters.selector` is narrowed to those two.
#
# change:      a merge patch for the Secret; without one, it is deleted
# name:        of the Applications; default ID-{{name}}
# destination: default {server: "{{server}}"}
# path:        of the Applications' source; default app
# spec:        the rest of the ApplicationSet
# twin:        the name of another Secret with the same server
# says:        the forecast
# overruled:   the forecast if the controller's policy is sync, with no override
# older:       what the post-selector does instead in Argo CD before a version

- change: &drop-env {metadata: {labels: {env: null}}}
  generators: [&prod {clusters: {selector: {matchLabels: {env: prod}}}}]
  says: removing label env deletes 1 Application and its workloads (ApplicationSet ID)

- change: &to-dev {metadata: {labels: {env: dev}}}
  generators: [*prod]
  says: changing label env deletes 1 Application and its workloads (ApplicationSet ID)

- change: &drop-tier {metadata: {labels: {tier: null}}}
  generators: [*prod]
  says: no Application is affected

- change: {stringData: {config: '{"bearerToken": "rotated"}'}}
  generators: [*prod]
  says: no Application is affected

- generators: [*prod]
  says: deleting the Secret deletes 1 Application but not its workloads (ApplicationSet ID)

- change: {metadata: {labels: {argocd.argoproj.io/secret-type: null}}}
  generators: [*prod]
  says: removing the type label deletes 1 Application but not its workloads (ApplicationSet ID)

# Selectors

- change: *to-dev
  generators:
    - clusters: {selector: {matchExpressions: [{key: env, operator: In, values: [dev, prod]}]}}
  says: no Application is affected

- change: *to-dev
  generators:
    - clusters: {selector: {matchExpressions: [{key: env, operator: NotIn, values: [dev]}]}}
  says: changing label env deletes 1 Application and its workloads (ApplicationSet ID)

- change: *drop-tier
  generators: [{clusters: {selector: {matchExpressions: [{key: tier, operator: Exists}]}}}]
  says: removing label tier deletes 1 Application and its workloads (ApplicationSet ID)

- change: {metadata: {labels: {frozen: "true"}}}
  generators: [{clusters: {selector: {matchExpressions: [{key: frozen, operator: DoesNotExist}]}}}]
  says: adding label frozen deletes 1 Application and its workloads (ApplicationSet ID)

- change: *to-dev
  generators: [*prod, &dev {clusters: {selector: {matchLabels: {env: dev}}}}]
  says: no Application is affected

- change: &rename {stringData: {name: ID-new}}
  generators:
    - clusters: {}
      selector: {matchExpressions: [{key: name, operator: In, values: [ID, ID-eu]}]}
  says: changing name deletes 1 Application and its workloads (ApplicationSet ID)

- change: {metadata: {annotations: {addons: "off"}}}
  generators:
    - clusters: {selector: {}}
      selector:
        matchExpressions: [{key: metadata.annotations.addons, operator: NotIn, values: ["off"]}]
  says: adding annotation addons deletes 1 Application and its workloads (ApplicationSet ID)

- change: *drop-env
  spec: &go {goTemplate: true}
  name: ID-{{.name}}
  generators: [{clusters: {selector: {}}, selector: {matchLabels: {metadata.labels.env: prod}}}]
  says: removing label env deletes 1 Application and its workloads (ApplicationSet ID)
  older: {before: [3, 4], selector: MatchesNothing}

- change: {metadata: {annotations: {addons: "off"}}}
  spec: *go
  name: ID-{{.name}}
  generators:
    - clusters: {selector: {}}
      selector:
        matchExpressions: [{key: metadata.annotations.addons, operator: NotIn, values: ["off"]}]
  says: adding annotation addons deletes 1 Application and its workloads (ApplicationSet ID)
  older: {before: [3, 4], selector: MatchesEverything}

- change: {stringData: {project: default}}
  generators:
    - clusters: {selector: {}}
      selector: {matchExpressions: [{key: project, operator: NotIn, values: [default]}]}
  says: changing project deletes 1 Application and its workloads (ApplicationSet ID)
  older: {before: [2, 14], selector: MatchesEverything}

- change: *drop-env
  spec: *go
  name: ID-{{.name}}
  generators:
    - clusters: {selector: {}, values: {env: '{{ index .metadata.labels "env" }}'}}
      selector: {matchLabels: {values.env: prod}}
  says: removing label env deletes 1 Application and its workloads (ApplicationSet ID)
  older: {before: [3, 4], selector: MatchesNothing}

# Sync policies

- change: *drop-env
  spec: {syncPolicy: {preserveResourcesOnDeletion: true}}
  generators: [*prod]
  says: removing label env deletes 1 Application but not its workloads (ApplicationSet ID)

- change: *drop-env
  spec: {syncPolicy: {applicationsSync: create-update}}
  generators: [*prod]
  says: no Application is affected
  overruled: removing label env deletes 1 Application and its workloads (ApplicationSet ID)

- spec: {syncPolicy: {applicationsSync: create-only}}
  generators: [*prod]
  says: deleting the Secret orphans 1 Application (ApplicationSet ID)

- change: &move {stringData: {server: SERVER/ID-new}}
  spec: {syncPolicy: {applicationsSync: create-delete}}
  generators: [*prod]
  says: changing server orphans 1 Application (ApplicationSet ID)
  overruled: changing server retargets 1 Application (ApplicationSet ID)

# Names and destinations

- change: *move
  generators: [*prod]
  says: changing server retargets 1 Application (ApplicationSet ID)

- change: *move
  destination: &by-name {name: "{{name}}"}
  generators: [*prod]
  says: changing server retargets 1 Application (ApplicationSet ID)

- change: *rename
  generators: [*prod]
  says: changing name deletes and recreates 1 Application and its workloads (ApplicationSet ID)

- change: *rename
  destination: *by-name
  generators: [*prod]
  says: changing name deletes and recreates 1 Application but not its workloads (ApplicationSet ID)

- change: {stringData: {name: ID_}}
  name: ID-{{nameNormalized}}
  destination: *by-name
  generators: [*prod]
  says: no Application is affected

- destination: {server: SERVER/sentinel}
  generators: [*prod]
  says: deleting the Secret deletes 1 Application and its workloads (ApplicationSet ID)

- change: *rename
  destination: *by-name
  generators: [{list: {elements: [{name: ID}]}}]
  says: changing name orphans 1 Application (ApplicationSet ID)

- twin: ID-new
  generators: [*prod]
  says: deleting the Secret deletes 1 Application and its workloads (ApplicationSet ID)

- change: *drop-env
  generators:
    - clusters:
        selector: {matchLabels: {env: prod}}
        template: {metadata: {name: "ID-own-{{name}}"}, spec: {project: "", destination: {}}}
  says: removing label env deletes 1 Application and its workloads (ApplicationSet ID)

# Templates

- change: *drop-tier
  path: "{{metadata.labels.tier}}/app"
  generators: [*prod]
  says: &loses removing label tier takes a value from the template of 1 Application (ApplicationSet ID)

- change: *drop-tier
  spec: *go
  name: ID-{{.name}}
  path: app/{{ index .metadata.labels "tier" }}
  generators: [*prod]
  says: *loses

- change: *to-dev
  name: "{{name}}-{{values.stage}}"
  generators: [{clusters: {selector: {}, values: {stage: "{{metadata.labels.env}}"}}}]
  says: changing label env deletes and recreates 1 Application and its workloads (ApplicationSet ID)

- change: *drop-tier
  spec: *go
  name: '{{ .name }}- {{- index .metadata.labels "tier" | default "Basic" | lower | trunc 4 }}'
  generators: [*prod]
  says: removing label tier deletes and recreates 1 Application and its workloads (ApplicationSet ID)

- change: *drop-env
  spec: *go
  name: '{{ printf "%s-app" .name }}'
  generators: [*prod]
  says: removing label env deletes 1 Application and its workloads (ApplicationSet ID)

- change: *drop-tier
  name: "{{name}}-{{metadata.labels.tier}}"
  generators: [*prod]
  says: &fails >-
    removing label tier has an unknown effect on ApplicationSet ID
    (it would fail to render, and delete nothing until that is repaired)

- change: *drop-tier
  spec: {goTemplate: true, goTemplateOptions: [missingkey=error]}
  name: "{{.name}}-{{.metadata.labels.tier}}"
  generators: [*prod]
  says: *fails

- change: *drop-env
  spec: *go
  name: ID-fleet
  destination: {server: SERVER/sentinel}
  generators: [{clusters: {selector: {matchLabels: {env: prod}}, flatList: true}}]
  says: no Application is affected

# Matrix

- change: *drop-env
  name: &per-addon "{{name}}-{{addon}}"
  generators:
    - matrix: {generators: [*prod, &addons {list: {elements: [{addon: dns}, {addon: logs}]}}]}
  says: removing label env deletes 2 Applications and their workloads (ApplicationSet ID)

- change: *drop-tier
  name: *per-addon
  generators:
    - matrix:
        generators:
          - list: {elements: [{addon: dns, key: env}, {addon: logs, key: tier}]}
          - clusters: {selector: {matchExpressions: [{key: "{{key}}", operator: Exists}]}}
  says: removing label tier deletes 1 Application and its workloads (ApplicationSet ID)

- change: *to-dev
  name: *per-addon
  generators:
    - matrix:
        generators:
          - &any {clusters: {selector: {}}}
          - list: {elements: [{addon: dns, env: prod}, {addon: logs, env: "{{metadata.labels.env}}"}]}
            selector: {matchLabels: {env: prod}}
  says: changing label env deletes 1 Application and its workloads (ApplicationSet ID)

- change: *drop-env
  name: *per-addon
  generators: &nested-selector
    - matrix:
        generators:
          - matrix:
              generators:
                - {clusters: {selector: {}}, selector: {matchLabels: {metadata.labels.env: prod}}}
                - *addons
          - list: {elements: [{region: eu}]}
  says: removing label env deletes 2 Applications and their workloads (ApplicationSet ID)
  older: {before: [3, 0], selector: MatchesEverything}

- change: *drop-env
  name: *per-addon
  spec: {applyNestedSelectors: true}
  generators: *nested-selector
  says: removing label env deletes 2 Applications and their workloads (ApplicationSet ID)

# A post-selector is not a template.
- change: *to-dev
  name: *per-addon
  generators:
    - matrix:
        generators:
          - *any
          - list: {elements: [{addon: dns, except: dev}]}
            selector:
              matchExpressions: [{key: except, operator: NotIn, values: ["{{metadata.labels.env}}"]}]
  says: no Application is affected

- change: *drop-env
  name: &per-folder "{{name}}-{{path.basename}}"
  generators:
    - matrix:
        generators:
          - &folders {git: {repoURL: REPO, revision: main, directories: [{path: prod/*}]}}
          - *prod
  says: removing label env deletes 2 Applications and their workloads (ApplicationSet ID)

- change: *rename
  spec: *go
  name: "{{.path.basename}}-{{.name}}"
  generators: [{matrix: {generators: [*prod, *folders]}}]
  says: changing name deletes and recreates 2 Applications and their workloads (ApplicationSet ID)

- change: *move
  name: *per-folder
  generators: [{matrix: {generators: [*prod, *folders]}}]
  says: changing server retargets 2 Applications (ApplicationSet ID)

- change: *to-dev
  name: *per-folder
  generators:
    - matrix:
        generators:
          - *any
          - git: {repoURL: REPO, revision: main, directories: [{path: "{{metadata.labels.env}}/*"}]}
  says: >-
    changing label env has an unknown effect on ApplicationSet ID
    (it depends on Git, a plugin or a template that only Argo CD can evaluate)

# Merge

- change: *drop-tier
  generators:
    - merge:
        mergeKeys: [server]
        generators: [*prod, &gold {clusters: {selector: {matchLabels: {tier: gold}}, values: {ha: "true"}}}]
  says: no Application is affected

- change: *drop-env
  generators: [{merge: {mergeKeys: [server], generators: [*prod, *gold]}}]
  says: removing label env deletes 1 Application and its workloads (ApplicationSet ID)

- change: *drop-tier
  generators:
    - merge: {mergeKeys: [server], generators: [*prod, *gold]}
      selector: {matchLabels: {values.ha: "true"}}
  says: removing label tier deletes 1 Application and its workloads (ApplicationSet ID)

- change: *drop-tier
  spec: *go
  name: "{{.name}}-{{.addon}}-{{.values.ha}}"
  generators:
    - matrix:
        generators:
          - merge:
              mergeKeys: [server]
              generators: [{clusters: {selector: {}, values: {ha: "false"}}}, *gold]
          - *addons
  says: removing label tier deletes and recreates 2 Applications and their workloads (ApplicationSet ID)
