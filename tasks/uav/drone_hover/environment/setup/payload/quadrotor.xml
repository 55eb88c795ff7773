<mujoco model="quadrotor">
  <!-- Drag comes from the air's density and the body's inertia box. -->
  <option timestep="0.005" integrator="implicitfast" density="1.2"/>

  <default>
    <geom contype="0" conaffinity="0"/>
    <site type="cylinder" size="0.07 0.003" rgba="0.2 0.6 0.9 0.6"/>
    <!-- A command of 1 asks for 6 N, which the rotor reaches with a lag of 40 ms. -->
    <general ctrlrange="0 1" dyntype="filterexact" dynprm="0.04" gainprm="6"/>
  </default>

  <worldbody>
    <light pos="0 0 5"/>
    <geom name="ground" type="plane" size="4 4 0.1"/>
    <body name="drone" pos="0 0 1.5">
      <freejoint/>
      <inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.016"/>
      <geom type="box" size="0.06 0.04 0.025"/>
      <geom type="capsule" size="0.008" fromto="0.12 0.12 0 -0.12 -0.12 0"/>
      <geom type="capsule" size="0.008" fromto="0.12 -0.12 0 -0.12 0.12 0"/>
      <site name="front_left" pos="0.12 0.12 0"/>
      <site name="rear_left" pos="-0.12 0.12 0"/>
      <site name="rear_right" pos="-0.12 -0.12 0"/>
      <site name="front_right" pos="0.12 -0.12 0"/>
    </body>
  </worldbody>

  <!-- Each newton of thrust also twists the body about z, by 0.02 N m. -->
  <actuator>
    <general site="front_left" gear="0 0 1 0 0 0.02"/>
    <general site="rear_left" gear="0 0 1 0 0 -0.02"/>
    <general site="rear_right" gear="0 0 1 0 0 0.02"/>
    <general site="front_right" gear="0 0 1 0 0 -0.02"/>
  </actuator>
</mujoco>
