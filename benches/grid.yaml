schema_version: v0.6.0
dataset_version: v0.1.0
output:
  variables:
    state: [time, grid_index, state_feature]
  chunking: {time: 1}
  splitting:
    dim: time
    splits:
      train:
        start: "2000-01-01T00:00"
        end: "2001-01-01T00:00"
        compute_statistics:
          ops: [mean, std, diff_mean, diff_std]
          dims: [grid_index, time]
inputs:
  surface:
    path: source.zarr
    dims: [time, x, y]
    variables: [t2m, u10m, v10m, pres0m, r2m]
    dim_mapping:
      time: {method: rename, dim: time}
      grid_index: {method: stack, dims: [x, y]}
      state_feature: {method: stack_variables_by_var_name, name_format: "{var_name}"}
    target_output_variable: state
