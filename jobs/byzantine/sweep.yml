# Every rule against every attack.
job: .
sites: ../data
set: {site.task_result_filters: []}
grid:
  server.controllers.0.aggregator:
    - {type: average}
    - {type: average_nan}
    - {type: median}
    - {type: averaged_median, f: 2}
    - {type: trimmed_mean, f: 2}
    - {type: krum, f: 2}
    - {type: multi_krum, f: 2}
    - {type: bulyan, f: 2}
    - {type: geometric_median}
    - {type: centered_clipping, tau: 1}
  attack:
    none: {}
    sign_flip: {site.task_result_filters: [{type: attack.sign_flip, scale: 10, sites: &hostile [site-1, site-2]}]}
    gaussian: {site.task_result_filters: [{type: attack.gaussian, sites: *hostile}]}
    nan: {site.task_result_filters: [{type: attack.nan, sites: *hostile}]}
    lossy_link: {site.task_result_filters: [{type: attack.lossy_link, sites: *hostile}]}
    label_flip: {site.task_result_filters: [{type: attack.label_flip, sites: *hostile}]}
    corrupt_input: {site.task_result_filters: [{type: attack.corrupt_input, sites: *hostile}]}
    alie: {server.controllers.0.attack: {type: attack.alie, sites: *hostile}}
    ipm: {server.controllers.0.attack: {type: attack.ipm, sites: *hostile}}
