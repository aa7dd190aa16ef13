"""The paper's task REPLACE: GRIPPER, COOK and ColorGripper, on one simulator."""
