warpwright_component(pack generator/pack ww_runtime ww_support nlohmann_json::nlohmann_json)
