-- Each result of the seven further jobs once.

CREATE OR REPLACE VIEW cache_alerts_view AS SELECT * FROM cache_alerts FINAL;
CREATE OR REPLACE VIEW throttles_view AS SELECT * FROM throttles FINAL;
CREATE OR REPLACE VIEW open_breakers_view AS SELECT * FROM open_breakers FINAL;
CREATE OR REPLACE VIEW reconciliations_view AS SELECT * FROM reconciliations FINAL;
CREATE OR REPLACE VIEW task_alerts_view AS SELECT * FROM task_alerts FINAL;
CREATE OR REPLACE VIEW step_times_view AS SELECT * FROM step_times FINAL;
CREATE OR REPLACE VIEW answer_stats_view AS SELECT * FROM answer_stats FINAL;
CREATE OR REPLACE VIEW depth_updates_view AS SELECT * FROM depth_updates FINAL;
