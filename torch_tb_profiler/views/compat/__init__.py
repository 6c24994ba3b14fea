"""The replies of torch-tb-profiler 0.4.3, as adapters over the tables. They are for other programs, not our pages."""
